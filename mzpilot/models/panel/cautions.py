"""What must be said before anyone trusts a new panel."""

import numpy as np

from mzpilot.models.panel.levels import Floats
from mzpilot.models.panel.metrics import Performance, auc
from mzpilot.models.panel.nested import Nested
from mzpilot.models.panel.options import Options
from mzpilot.models.panel.selection import Selection
from mzpilot.models.panel.study import Study, listed

_CONFOUNDED_P = 0.01
_SUBJECTS_A_PROTEIN = 5
_TOO_GOOD_AUC = 0.9999


def _confounding(study: Study, nested: Nested | None) -> str:
    from scipy.special import chdtrc

    is_case, batches = study.outcomes.is_case, np.array([sample.batch for sample in study.samples])
    names, places = np.unique(batches, return_inverse=True)
    if len(names) < 2:
        return ""
    totals, cases, share = np.bincount(places), np.bincount(places, is_case), is_case.mean()
    independence = sum(study.outcomes.subjects_by_class()) / len(is_case)  # below 1 with replicates
    terms = independence * (cases - share * totals) ** 2 / (totals * share * (1 - share))
    p_value = chdtrc(len(names) - 1, terms.sum())
    if p_value > _CONFOUNDED_P:
        return ""
    worst = [at for at in np.argsort(-terms) if terms[at] >= terms.max() / 3]
    shown = [f"{names[at] or 'no batch'} ({cases[at]:.0f} of {totals[at]} are {study.case})" for at in worst]
    text = f"Batch is confounded with class (p = {p_value:.1g}): {listed(shown, 4)}. "
    if ((cases == 0) | (cases == totals)).all():
        return (
            text
            + "No batch has both classes, so the panel may only tell batches apart. Run them again, mixed."
        )
    within = f" Within batches the nested AUC is {nested.auc_within(batches):.3f}." if nested else ""
    return f"{text}The panel may partly measure the batch.{within}"


def cautions(
    study: Study,
    options: Options,
    selection: Selection,
    logits: Floats,
    nested: Nested | None,
    expected: Performance | None,
    reaches_npv: bool,
) -> tuple[str, ...]:
    found = [_confounding(study, nested)]
    if not expected:
        found.append(
            "There was no nested cross-validation: all figures, and the reference value, are optimistic."
        )
    elif expected.auc.low <= 0.5:
        found.append(f"The nested AUC, {expected.auc}, is no better than chance. Do not rely on this panel.")
    if not reaches_npv:
        found.append(
            f"No reference value gives an NPV of {options.npv:g} at a prevalence of {options.prevalence:g}. "
            f"It is set for 90% sensitivity instead, and a call of {study.control} is less sure."
        )
    if auc(logits, study.outcomes.is_case) > _TOO_GOOD_AUC:
        remedy = f"A ridge penalty of {options.ridge:g} (--ridge)" if selection.steps else "The L1 penalty"
        found.append(
            f"The panel separates the classes completely, so plain logistic coefficients would be infinite. "
            f"{remedy} keeps them finite: their size reflects it, and the scores are not probabilities."
        )
    if (fewest := min(study.outcomes.subjects_by_class())) < _SUBJECTS_A_PROTEIN * len(selection.columns):
        found.append(
            f"The smaller class has {fewest} subjects for {len(selection.columns)} proteins. Another cohort "
            "would probably give other proteins; --size locks fewer."
        )
    if selection.search and selection.search.unconverged:
        found.append(f"{selection.search.unconverged:,} batches of fits did not converge. Raise --ridge.")
    return tuple(filter(None, found))
