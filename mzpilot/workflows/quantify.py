"""Protein fold changes from the evidence of one run or of many."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
import polars.selectors as cs

from mzpilot.chemistry.kits import Kit
from mzpilot.domain.findings import Alert
from mzpilot.domain.proteome import is_contaminant
from mzpilot.errors import UserError
from mzpilot.quant.changes import Plex, fold_changes
from mzpilot.quant.composition import correct_impurities
from mzpilot.quant.profiles import MIN_PROTEINS_TO_NORMALISE, protein_profiles
from mzpilot.search.fdr import ACCEPTED_Q
from mzpilot.search.inference import infer_proteins
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.layout import layout_of


@dataclass(frozen=True)
class Evidence:
    """One run's share of an experiment."""

    run: str
    kit: Kit | None
    psms: pl.DataFrame  # as `RunResult.evidence` gives them
    scans: int
    acquisition: str = ""  # the same for two runs that are copies of one measurement


@dataclass(frozen=True)
class Quantities:
    changes: pl.DataFrame
    identified: set[str]  # bare sequences, with I written as L
    alerts: list[Alert]


def _plexes(
    usable: pl.DataFrame, evidence: Sequence[Evidence], inputs: Inputs, alerts: list[Alert]
) -> list[Plex]:
    """The fractions of a plex are joined. Without a sample sheet, all runs of one kit are such fractions."""
    fractions: dict[tuple[str, Kit], list[int]] = defaultdict(list)
    for number, run in enumerate(evidence):
        try:
            if run.kit:
                fractions[inputs.samples.plex_of(run.run) if inputs.samples else "", run.kit].append(number)
        except UserError as error:
            alerts.append(Alert("fault", "not-quantified", f"{run.run} is not quantified. {error}"))
    if not inputs.samples and len(fractions) > 1:
        largest = max(fractions, key=lambda key: sum(evidence[number].scans for number in fractions[key]))
        others = ", ".join(
            evidence[number].run for key in fractions if key != largest for number in fractions[key]
        )
        message = f"Left out of the pooled proteins, for having another kit than {largest[1].name}: {others}."
        alerts.append(
            Alert(
                "warning",
                "mixed-kits",
                message,
                "Declare the kit with --tags, or give each plex in --samples.",
            )
        )
        fractions = {largest: fractions[largest]}

    plexes = []
    for (_, kit), numbers in fractions.items():
        rows, run_name = usable.filter(pl.col("run").is_in(numbers)), evidence[numbers[0]].run
        heights = rows.select(kit.channels).to_numpy()
        try:
            layout = layout_of(run_name, kit, heights, inputs)
        except UserError as error:
            alerts.append(Alert("fault", "not-quantified", f"{run_name} is not quantified. {error}"))
            continue
        amounts = heights if layout.mixing is None else correct_impurities(heights, layout.mixing)
        amounts = amounts[:, [kit.channels.index(name) for name in layout.samples]]
        floor = rows["floor"].to_numpy()
        seen = (amounts >= floor[:, None]).any(axis=1)
        if seen.any() and len(layout.samples) > 1:
            protein, peptide = rows.select("group_id", "peptide_id").to_numpy()[seen].T
            profiles = protein_profiles(
                protein, peptide, amounts[seen], floor[seen], normalise=inputs.settings.quant.normalize
            )
            plexes.append(Plex(profiles, list(layout.samples.values())))
    return plexes


def _contrasts(plexes: Sequence[Plex], inputs: Inputs) -> list[tuple[str, str]]:
    present = dict.fromkeys(condition for plex in plexes for condition, _ in plex.samples)
    ordered = (
        [name for name in inputs.samples.conditions if name in present] if inputs.samples else list(present)
    )
    return list(inputs.contrasts) or [(condition, ordered[0]) for condition in ordered[1:]]


def quantify(evidence: Sequence[Evidence], inputs: Inputs) -> Quantities:
    """Proteins are inferred over all runs together, and quantified from their unique peptides at 1% FDR."""
    runs = [run.psms.with_columns(run=number) for number, run in enumerate(evidence)]
    accepted = infer_proteins(pl.concat(runs, how="diagonal")).filter(
        pl.col("q_value") <= ACCEPTED_Q, ~pl.col("is_decoy")
    )
    usable = accepted.filter(
        "is_unique", pl.col("protein_q_value") <= ACCEPTED_Q, pl.col("floor").is_finite()
    )
    usable = usable.with_columns(
        group_id=pl.col("protein_group").rank("dense"), peptide_id=pl.col("sequence").rank("dense")
    )
    alerts: list[Alert] = []
    plexes = _plexes(usable, evidence, inputs, alerts)
    contrasts = _contrasts(plexes, inputs)
    changes = fold_changes(plexes, contrasts)

    estimated = set(changes.select("condition", "reference").unique().iter_rows())
    if plexes and (unmet := [":".join(contrast) for contrast in contrasts if contrast not in estimated]):
        message = f"No fold changes for {', '.join(unmet)}: no plex, or bridge between plexes, has both conditions yet."
        alerts.append(Alert("warning", "contrast", message, "Check --contrast and the sample sheet."))
    if inputs.settings.quant.normalize and not all(plex.profiles.is_normalised for plex in plexes):
        message = f"Channels are not normalised, since fewer than {MIN_PROTEINS_TO_NORMALISE} proteins are quantified."
        alerts.append(Alert("note", "not-normalised", message))

    groups = usable.group_by(pl.col("group_id").cast(pl.Int64), "protein_group").agg(
        n_peptides=pl.col("sequence").n_unique()
    )
    flags = [any(map(is_contaminant, group.split(";"))) for group in groups["protein_group"]]
    groups = groups.with_columns(is_contaminant=pl.Series(flags, dtype=pl.Boolean))
    changes = changes.join(groups, left_on="protein", right_on="group_id", maintain_order="left")
    changes = (
        changes.with_columns(protein="protein_group")
        .drop("protein_group")
        .with_columns(cs.float().round_sig_figs(6))
    )
    return Quantities(changes, set(accepted["sequence"].str.replace_all("I", "L")), alerts)
