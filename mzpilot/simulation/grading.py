"""Marking a search or de novo engine's matches against the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.formats.engine_results import Match
from mzpilot.search.fdr import q_values

# As de novo benchmarks have it. Engines round their shifts, some to whole numbers.
_RESIDUE_TOLERANCE_DA, _PREFIX_TOLERANCE_DA = 0.1, 0.5


class Answer(NamedTuple):
    """What one spectrum holds."""

    peptide: Peptide
    in_fasta: bool = True
    co_isolated: tuple[Peptide, ...] = ()


def same_sequence(one: Peptide, other: Peptide) -> bool:
    """Leucine and isoleucine weigh the same, and count as one."""
    return one.sequence.replace("I", "L") == other.sequence.replace("I", "L")


def same_peptide(one: Peptide, other: Peptide) -> bool:
    """The same residues and shifts. A shift on the N-terminus counts as one on the first residue."""
    if not same_sequence(one, other):
        return False
    if one.shifts == other.shifts:
        return True
    return bool(np.abs(one.residue_masses() - other.residue_masses()).max() < _RESIDUE_TOLERANCE_DA)


def matching_residues(called: Peptide, true: Peptide) -> int:
    """How many true residues were called with the right mass, at the right distance from either end."""
    called_mass, true_mass = called.residue_masses(), true.residue_masses()
    before = np.cumsum(true_mass)[:, None] - np.cumsum(called_mass)
    after = true_mass.sum() - called_mass.sum() - before
    in_place = np.minimum(np.abs(before), np.abs(after)) < _PREFIX_TOLERANCE_DA
    pairs = in_place & (np.abs(true_mass[:, None] - called_mass) < _RESIDUE_TOLERANCE_DA)
    return int(min(np.count_nonzero(pairs.sum(axis=0)), np.count_nonzero(pairs.sum(axis=1))))


def completed(peptide: Peptide, fixed: Sequence[ModificationRule]) -> Peptide:
    """The peptide with the fixed modifications that an engine's table left out."""
    written = dict(peptide.shifts)
    implied = Peptide(peptide.sequence).with_fixed(fixed).shifts
    return peptide.shifted((at, mass) for at, mass in implied if written.get(at, 0) < mass - 1)


def best_matches(matches: Sequence[tuple[int, Match]], had_decoys: bool) -> dict[int, Match]:
    """The top match of each spectrum. If the search had decoys but no q-values, these are worked out."""
    best: dict[int, Match] = {}
    for spectrum, match in matches:
        held = best.setdefault(spectrum, match)
        if match.score is not None and (held.score is None or match.score > held.score):
            best[spectrum] = match
    scored = {spectrum: match for spectrum, match in best.items() if match.score is not None}
    if had_decoys and scored and all(match.q_value is None for match in best.values()):
        scores = np.array([match.score for match in scored.values()], float)
        found = q_values(scores, np.array([match.is_decoy for match in scored.values()], bool))
        for (spectrum, match), q_value in zip(scored.items(), found.tolist(), strict=True):
            best[spectrum] = match._replace(q_value=q_value)
    return best


_MARKS = {
    "in_fasta": pl.Boolean,
    "answered": pl.Boolean,
    "correct": pl.Boolean,
    "sequence_correct": pl.Boolean,
    "co_isolated": pl.Boolean,
    "accepted": pl.Boolean,
    "true_residues": pl.Int64,
    "called_residues": pl.Int64,
    "matching_residues": pl.Int64,
}


def mark(answers: Sequence[Answer], best: dict[int, Match], fdr: float | None) -> pl.DataFrame:
    """Marks for each answer, by whose position `best` is keyed. Without an FDR, `accepted` is null."""
    rows = []
    for spectrum, answer in enumerate(answers):
        match, length = best.get(spectrum), len(answer.peptide.sequence)
        if match is None or match.is_decoy:
            accepted = None if fdr is None else False
            rows.append((answer.in_fasta, False, False, False, False, accepted, length, 0, 0))
            continue
        called = match.peptide
        correct = same_peptide(called, answer.peptide)
        rows.append(
            (
                answer.in_fasta,
                True,
                correct,
                same_sequence(called, answer.peptide),
                not correct and any(same_peptide(called, other) for other in answer.co_isolated),
                None if fdr is None else match.q_value is not None and match.q_value <= fdr,
                length,
                len(called.sequence),
                length if correct else matching_residues(called, answer.peptide),
            )
        )
    return pl.DataFrame(rows, _MARKS, orient="row")


def summarise(marks: pl.DataFrame, by: Sequence[str] = ()) -> pl.DataFrame:
    """The grades of each group of spectra. Shares run from 0 to 1, and are null where nothing was counted."""
    column, accepted = pl.col, pl.col("accepted")
    wrong = accepted & ~column("correct") & ~column("co_isolated")
    whole = (column("matching_residues") == column("true_residues")) & (
        column("called_residues") == column("true_residues")
    )

    def if_judged(count: pl.Expr) -> pl.Expr:
        return pl.when(accepted.is_not_null().any()).then(count)

    grades = {
        "spectra": pl.len(),
        "in_fasta": column("in_fasta").sum(),
        "answered": column("answered").sum(),
        "correct": column("correct").sum(),
        "accuracy": column("correct").mean(),
        "sequence_accuracy": column("sequence_correct").mean(),
        "accepted": if_judged(accepted.sum()),
        "accepted_wrong": if_judged(wrong.sum()),
        "accepted_co_isolated": if_judged((accepted & column("co_isolated")).sum()),
        "identified_share": if_judged((accepted & column("correct")).mean()),
        "true_error_rate": wrong.sum() / accepted.sum(),
        "sequence_error_rate": (wrong & ~column("sequence_correct")).sum() / accepted.sum(),
        "residue_recall": column("matching_residues").sum() / column("true_residues").sum(),
        "residue_precision": column("matching_residues").sum() / column("called_residues").sum(),
        "peptide_recall": whole.mean(),
    }
    table = marks.group_by(by, maintain_order=True).agg(**grades) if by else marks.select(**grades)
    return table.fill_nan(None)
