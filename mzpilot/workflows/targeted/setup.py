"""The list that a cohort starts from: a locked assay, a panel's own, or that of the experiment's hits."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from mzpilot.domain.assay import Assay
from mzpilot.domain.cohort import Cohort, Sample
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.models.panel.levels import measure
from mzpilot.models.panel.locked import LockedPanel
from mzpilot.workflows.experiment import Experiment
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.targeted.traces import Monitored, precursors_of, with_products


def _own_proteins(panel: LockedPanel) -> Proteome:
    """A panel names its peptides, so they can stand in for a FASTA file."""
    peptides: dict[str, dict[str, None]] = defaultdict(dict)
    for analyte in panel.transitions:
        if analyte.peptide:
            peptides[analyte.protein][parse_notation(analyte.peptide).sequence] = None
    if bare := [name for name in (*panel.proteins, *panel.normalisers) if name not in peptides]:
        raise UserError(
            f"The panel names no peptide for {', '.join(bare[:5])}. Give the assay that measures its "
            "proteins with --assay, or give --fasta to have one designed."
        )
    return Proteome.from_entries((protein, "".join(own)) for protein, own in peptides.items())


def _check_covers(assay: Assay, panel: LockedPanel) -> None:
    """Better refused now than found out sample by sample."""
    precursors = precursors_of(Monitored((), 0), with_products(assay))
    analytes = tuple(analyte for each in precursors for analyte in each.analytes)
    light, heavy = (
        np.array(
            [[analyte in getattr(each, form) for each in precursors for analyte in each.analytes]], float
        )
        for form in ("light", "heavy")
    )
    recipes = [marker.input.recipe for marker in panel.definition.markers]
    values = measure(Cohort((Sample(""),), analytes, light, heavy), recipes).values[0]
    if absent := [recipe.protein for recipe, value in zip(recipes, values, strict=True) if np.isnan(value)]:
        raise UserError(
            f"The assay does not measure {', '.join(absent)} as the panel needs"
            f"{', with heavy partners' * panel.needs_heavy}. Leave out --assay to get the panel's own."
        )


def open_experiment(out: Path, inputs: Inputs) -> Experiment | None:
    """None if there is neither a FASTA file, an assay nor a panel."""
    is_locked = bool(inputs.settings.assay.locked_assay)
    if inputs.panel and not inputs.proteome and not is_locked:
        inputs = replace(inputs, proteome=_own_proteins(inputs.panel))
    if not inputs.proteome and not is_locked:
        return None
    experiment = Experiment(out, inputs)
    if inputs.panel and experiment.keeper.locked:
        _check_covers(experiment.keeper.locked, inputs.panel)
    return experiment
