"""Which peptides a model knows, learned from its training set, and why others lie outside."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mzpilot.chemistry.masses import RESIDUES
from mzpilot.chemistry.peptide import Peptide
from mzpilot.models.card import Coverage
from mzpilot.models.encoding import modification_name

MIN_EXAMPLES = 20


def _forms(peptide: Peptide) -> set[str]:
    if not peptide.shifts:
        return set(peptide.sequence)
    forms = ["", *peptide.sequence]
    for position, mass in peptide.shifts:
        if name := modification_name(mass):
            forms[position] = f"{forms[position] or 'n-term'}[{name}]"
    return set(forms) - {""}


def _common(values: Iterable) -> list:
    return sorted(value for value, count in Counter(values).items() if count >= MIN_EXAMPLES)


def learn_coverage(
    peptides: Sequence[Peptide], charges: Iterable[int] = (), base: Coverage | None = None
) -> Coverage:
    """What at least `MIN_EXAMPLES` of the peptides show, added to what a `base` model already knew."""
    lengths = sorted(len(peptide.sequence) for peptide in peptides)
    edge = min(MIN_EXAMPLES - 1, (len(lengths) - 1) // 2)
    base = base or Coverage(lengths[edge], lengths[-1 - edge], (), "")
    return Coverage(
        min(lengths[edge], base.min_length),
        max(lengths[-1 - edge], base.max_length),
        tuple(sorted({*_common(form for peptide in peptides for form in _forms(peptide)), *base.forms})),
        "".join(sorted({*_common(peptide.sequence[-1] for peptide in peptides), *base.last_residues})),
        tuple(sorted({*_common(charges), *base.charges})),
    )


def reasons_outside(coverage: Coverage, peptide: Peptide, charge: int | None = None) -> str:
    """Why a prediction for this peptide is an extrapolation. Empty if it is not."""
    unknown = _forms(peptide).difference(coverage.forms)
    reasons = [f"not trained on {'unmodified ' if len(form) == 1 else ''}{form}" for form in sorted(unknown)]
    if not coverage.min_length <= len(peptide.sequence) <= coverage.max_length:
        reasons.append(f"length outside {coverage.min_length}-{coverage.max_length}")
    if peptide.sequence[-1] not in coverage.last_residues:
        reasons.append(f"not trained on peptides that end in {peptide.sequence[-1]}")
    if charge is not None and coverage.charges and charge not in coverage.charges:
        reasons.append(f"not trained on charge {charge}")
    return "; ".join(reasons)


def alkylated_pattern(coverage: Coverage) -> str:
    """A regular expression for the bare sequences that lie inside once their Cys is carbamidomethyl."""
    forms = {letter: "C[Carbamidomethyl]" if letter == "C" else letter for letter in RESIDUES}
    known = [letter for letter, form in forms.items() if form in coverage.forms]
    last = [letter for letter in known if letter in coverage.last_residues]
    # The dot, which no sequence has, keeps a class from being empty.
    return f"^[.{''.join(known)}]{{{coverage.min_length - 1},{coverage.max_length - 1}}}[.{''.join(last)}]$"
