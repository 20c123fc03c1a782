"""What the runs of one output folder say together: pooled proteins, hits, and the transition list."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.findings import Alert, AssayState, Change, ExperimentFindings
from mzpilot.errors import UserError
from mzpilot.formats.output import write_table
from mzpilot.models.charge import ChargeModel
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.response import ResponseModel
from mzpilot.models.retention import RetentionModel
from mzpilot.transitions.design import Designer, Models
from mzpilot.transitions.hits import convincing_hits
from mzpilot.transitions.targets import Target
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.methods import MethodFolder
from mzpilot.workflows.quantify import Evidence, Quantities, quantify

_SHOWN_CHANGES = 25
_SAME_TAG_DA = 0.02


def _path(text: str | None) -> Path | None:
    return Path(text) if text else None


def top_changes(hits: pl.DataFrame) -> list[Change]:
    return [Change(*row) for row in hits.head(_SHOWN_CHANGES).select(Change.__struct_fields__).iter_rows()]


def _distinct(evidence: Sequence[Evidence], alerts: list[Alert]) -> list[Evidence]:
    """A copy, or an earlier and shorter reading, of the same measurement must not count twice."""
    fullest: dict[str, Evidence] = {}
    for run in sorted(evidence, key=lambda run: -run.scans):
        kept = fullest.setdefault(run.acquisition or run.run, run)
        if kept is not run:
            alerts.append(
                Alert(
                    "note",
                    "same-measurement",
                    f"{run.run} is the same measurement as {kept.run}, and is not pooled.",
                )
            )
    return sorted(fullest.values(), key=lambda run: run.run)


class Experiment:
    """Needs a FASTA file. Keeps `proteins.tsv`, `assay.tsv` and `methods/` up to date."""

    def __init__(self, out: Path, inputs: Inputs) -> None:
        assert inputs.proteome
        self._out, self._inputs, settings = out, inputs, inputs.settings.assay
        models = Models(
            ResponseModel.load(_path(settings.response_model)),
            ChargeModel.load(_path(settings.charge_model)),
            FragmentModel.load(_path(settings.fragments_model)),
            RetentionModel.load(_path(settings.retention_model)),
        )
        # A user may have given the tag as a fixed modification. The assay is for peptides without it.
        unlabelled = [
            rule
            for rule in inputs.settings.search.fixed_rules
            if all(abs(rule.mass - kit.tag_mass) > _SAME_TAG_DA for kit in KITS.values())
        ]
        self._designer = Designer(
            inputs.proteome, inputs.instrument, models, unlabelled, settings.peptides, settings.transitions
        )
        self._methods = MethodFolder(out, inputs.instrument, settings.run_length_min)
        self._protein_number = {name: number for number, name in enumerate(inputs.proteome.names)}

    def refresh(self, evidence: Sequence[Evidence], is_final: bool) -> ExperimentFindings:
        """A file that cannot be written becomes an alert, and is tried again on the next call."""
        alerts: list[Alert] = []
        pooled = _distinct(evidence, alerts)
        if not pooled:
            state = (
                self._refresh_assay(None, [], "From the models alone.", alerts)
                if self._inputs.targets
                else None
            )
            return ExperimentFindings(assay=state, alerts=alerts)
        quantities = quantify(pooled, self._inputs)
        alerts += quantities.alerts
        changes, hits = quantities.changes, convincing_hits(quantities.changes)
        try:
            write_table(changes, self._out / "proteins.tsv")
        except UserError as error:
            alerts.append(Alert("fault", "cannot-write", str(error)))
        names = [run.run for run in pooled]
        reason = f"{'Final' if is_final else 'Provisional'} evidence from {sum(run.scans for run in pooled):,} scans of {', '.join(names)}."
        return ExperimentFindings(
            runs=names,
            proteins_quantified=changes["protein"].n_unique(),
            hits=len(hits),
            p_value_basis=changes["p_value_basis"].mode().sort().first() if len(changes) else None,  # type: ignore[arg-type]
            top_changes=top_changes(hits),
            assay=self._refresh_assay(quantities, hits["protein"].to_list(), reason, alerts),
            alerts=alerts,
        )

    def _refresh_assay(
        self, quantities: Quantities | None, hits: list[str], reason: str, alerts: list[Alert]
    ) -> AssayState:
        inputs, identified = self._inputs, quantities.identified if quantities else set()
        if inputs.targets:
            design = self._designer.design(inputs.targets, identified)
        else:
            targets = [
                Target(tuple(self._protein_number[name] for name in group.split(";"))) for group in hits
            ]
            design = self._designer.design(targets, identified, inputs.settings.assay.max_hits)
        if design.missing:
            message = f"Not in the list, for lack of a unique tryptic peptide of usable size: {', '.join(design.missing)}."
            alerts.append(Alert("warning", "no-peptide", message, "Name a peptide for it in --targets."))
        try:
            self._methods.publish(design.assay, reason)
        except UserError as error:
            alerts.append(Alert("fault", "cannot-write", f"The method file is out of date. {error}"))
        alerts += [Alert("note", "method", note) for note in self._methods.notes]
        return AssayState(
            instrument=inputs.instrument.name,
            source="targets" if inputs.targets else "hits",
            version=self._methods.version,
            proteins=list(dict.fromkeys(row.protein for row in design.assay)),
            peptides=len({row.peptide for row in design.assay}),
            transitions=len(design.assay),
            method_file=str(self._methods.path),
        )
