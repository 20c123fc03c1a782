"""Grading engines' result files against truth files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.engine_results import (
    EngineResults,
    Match,
    UnknownLayoutError,
    read_engine_results,
    scan_number,
)
from mzpilot.formats.output import write_table
from mzpilot.formats.overwriting import protect_inputs
from mzpilot.formats.tables import read_table
from mzpilot.simulation.grading import Answer, best_matches, completed, mark, summarise
from mzpilot.simulation.grid import FACTORS
from mzpilot.simulation.spec import check_range
from mzpilot.simulation.tables import TRUTH_SUFFIX

_RESULT_SUFFIXES = (".tsv", ".txt", ".csv", ".mztab", ".pout", ".psms")


@dataclass(frozen=True)
class Grades:
    marks: pl.DataFrame  # a row a spectrum, with its run and any factors
    layouts: list[str]
    fdr: float
    ungraded: list[str]  # truth files for which no results were given
    inputs: list[Path]

    @property
    def factors(self) -> list[str]:
        return [factor for factor in FACTORS if factor in self.marks.columns]

    @property
    def by_condition(self) -> pl.DataFrame:
        return summarise(self.marks, ["run", *self.factors])

    @property
    def overall(self) -> dict[str, float | None]:
        return summarise(self.marks).row(0, named=True)

    def verdict(self) -> list[str]:
        total = self.overall
        lines = [
            f"{' and '.join(self.layouts)} results on "
            f"{counted(total['spectra'] or 0, 'spectrum', 'spectra')}: the top match is "
            f"right for {total['accuracy']:.1%} ({total['sequence_accuracy']:.1%} by sequence alone)."
        ]
        if total["accepted"] is None:
            lines.append(
                "The results have neither q-values nor matches to decoys, so the error rate was not checked."
            )
        elif not total["accepted"]:
            lines.append(f"No match is accepted at a nominal FDR of {self.fdr * 100:g}%.")
        else:
            lines.append(
                f"At a nominal FDR of {self.fdr * 100:g}%, {total['accepted']:,} are accepted and "
                f"{total['accepted_wrong']:,} of them are wrong: a true error rate of "
                f"{total['true_error_rate']:.2%} ({total['sequence_error_rate']:.2%} by sequence alone)."
            )
        if total["accepted_co_isolated"]:
            lines[-1] += f" Another {total['accepted_co_isolated']:,} name a co-isolated peptide."
        lines.append(
            f"Residue recall is {total['residue_recall']:.1%}, peptide recall {total['peptide_recall']:.1%}."
        )
        if total["answered"] and not total["correct"]:
            lines.append("No match is right. Check that this is the truth of the file that was searched.")
        if self.ungraded:
            lines.append(
                f"Left out {counted(len(self.ungraded), 'truth file')} without results, "
                f"such as {self.ungraded[0]}."
            )
        return lines


class _Truth:
    """The MS2 spectra of one truth file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = read_table(path).frame()
        if not {"native_id", "peptide", "charge"} <= set(table.columns):
            raise UserError(
                f"{path} lacks one of the columns native_id, peptide and charge. Give the *{TRUTH_SUFFIX} of "
                "simulated spectra; MRM traces cannot be graded."
            )
        defaults = {
            "ms_level": "2",
            "lost": "false",
            "in_fasta": "true",
            "co_isolated": "",
            "fixed_modifications": "",
        }
        table = table.with_columns(
            (pl.col(name).fill_null(value) if name in table.columns else pl.lit(value)).alias(name)
            for name, value in defaults.items()
        )
        delivered = table.filter(pl.col("lost").str.to_lowercase() != "true").with_row_index("index_in_file")
        self.table = delivered.filter(pl.col("ms_level") == "2", pl.col("peptide").is_not_null())
        if self.table.is_empty():
            raise UserError(f"{path} names no MS2 spectrum. Give the *{TRUTH_SUFFIX} of simulated spectra.")
        self._by_index = {index: row for row, index in enumerate(self.table["index_in_file"])}
        self._by_scan = {scan_number(name or ""): row for row, name in enumerate(self.table["native_id"])}
        try:
            self.fixed = [
                ModificationRule.parse(rule) for rule in self.table["fixed_modifications"][0].split()
            ]
            self.answers = [
                Answer(
                    Peptide.parse(peptide), known.lower() == "true", tuple(map(Peptide.parse, others.split()))
                )
                for peptide, known, others in self.table.select(
                    "peptide", "in_fasta", "co_isolated"
                ).iter_rows()
            ]
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    def row_of(self, match: Match, results: Path) -> int:
        by_scan = match.scan is not None
        row = self._by_scan.get(match.scan) if by_scan else self._by_index.get(match.index_in_file)
        if row is None:
            spectrum = f"scan {match.scan}" if by_scan else f"index {match.index_in_file}"
            raise UserError(
                f"{results} has a match for {spectrum}, which is not an MS2 spectrum of {self.path}. "
                "Give the truth of the file that was searched."
            )
        return row


def _truth_files(path: Path) -> dict[str, Path]:
    paths = sorted(path.glob(f"*{TRUTH_SUFFIX}")) if path.is_dir() else [path]
    if not paths:
        raise UserError(
            f"{path} holds no file named *{TRUTH_SUFFIX}. Give the folder that was simulated into."
        )
    return {file.name.removesuffix(TRUTH_SUFFIX): file for file in paths}


def _read_results(path: Path) -> list[EngineResults]:
    """A file's matches, or those of every result table in a folder and below."""
    if not path.is_dir():
        return [read_engine_results(path)]
    found = []
    for file in sorted(path.rglob("*")):
        name = file.name.lower().removesuffix(".gz")
        # Percolator's peptide and protein tables repeat its best matches, under other q-values.
        is_other = any(word in name for word in (".truth", ".peptides.", ".proteins.", "assay."))
        if file.is_file() and name.endswith(_RESULT_SUFFIXES) and not is_other:
            try:
                found.append(read_engine_results(file))
            except UnknownLayoutError:
                continue
    if not found:
        raise UserError(f"{path} holds no table of matches. Name the engine's result files.")
    return found


def _run_of(source: str, results: Path, names: Sequence[str]) -> str:
    """The truth whose name is in that of the spectrum file, or else the result file or its folders."""
    if len(names) == 1:
        return names[0]
    for text in (source.replace("\\", "/").rpartition("/")[2], *reversed(results.resolve().parts)):
        if fitting := [name for name in names if re.search(rf"{re.escape(name)}(?!\d)", text)]:
            return max(fitting, key=len)
    raise UserError(
        f"Cannot tell which truth file {results} belongs to. Put the spectrum file's name in its own, "
        f"as in {names[0]}.tsv, or give one truth file."
    )


def grade_files(
    results: Sequence[Path],
    truth: Path,
    fdr: float = 0.01,
    on_progress: Progress = no_progress,
) -> Grades:
    """Mark result files or folders. Files for the same spectra, such as targets and decoys, compete."""
    check_range("The FDR", fdr, 0, 1)
    truth_files = _truth_files(truth)
    names = list(truth_files)
    by_run: dict[str, list[tuple[EngineResults, list[Match]]]] = {}
    for table in (table for path in results for table in _read_results(path)):
        by_source: dict[str, list[Match]] = {} if table.matches else {"": []}
        for match in table.matches:
            by_source.setdefault(match.source, []).append(match)
        for source, matches in by_source.items():
            by_run.setdefault(_run_of(source, table.path, names), []).append((table, matches))
    if not by_run:
        raise UserError("No results were named. Give an engine's result files, or their folder.")
    tables = [table for parts in by_run.values() for table, _ in parts]
    # Where spectra are clean no decoy may win, so any file shows for all that the search had them.
    had_decoys = any(match.is_decoy for table in tables for match in table.matches)
    is_judged = had_decoys or any(match.q_value is not None for table in tables for match in table.matches)
    marks = []
    for name in filter(by_run.__contains__, names):
        marks.append(
            _mark_run(name, _Truth(truth_files[name]), by_run[name], fdr if is_judged else None, had_decoys)
        )
        on_progress(len(marks), len(by_run))
    return Grades(
        pl.concat(marks, how="diagonal"),
        sorted({table.layout for table in tables}),
        fdr,
        [name for name in names if name not in by_run],
        [*(table.path for table in tables), *truth_files.values()],
    )


def _check_one_search(name: str, parts: list[tuple[EngineResults, list[Match]]]) -> None:
    kinds = {(table.layout, matches[0].q_value is None): table.path for table, matches in parts if matches}
    if len(kinds) > 1:
        raise UserError(
            f"{' and '.join(map(str, kinds.values()))} are different kinds of results for {name}. "
            "Grade one kind at a time."
        )
    sources = sorted({matches[0].source for _, matches in parts if matches} - {""})
    if len(sources) > 1:
        raise UserError(
            f"The results for {name} come from several spectrum files ({sources[0]}, {sources[1]}). "
            "Give the folder of all their truth files."
        )
    answered_in: dict[tuple[int | None, int | None], Path] = {}
    for table, matches in parts:
        for spectrum in {(match.scan, match.index_in_file) for match in matches if not match.is_decoy}:
            if (other := answered_in.setdefault(spectrum, table.path)) != table.path:
                raise UserError(
                    f"{other} and {table.path} both have targets for the same spectra of {name}. Grade one "
                    "search at a time, or give the folder of all their truth files."
                )


def _mark_run(
    name: str,
    truth: _Truth,
    parts: list[tuple[EngineResults, list[Match]]],
    fdr: float | None,
    had_decoys: bool,
) -> pl.DataFrame:
    _check_one_search(name, parts)
    placed = [
        (
            truth.row_of(match, table.path),
            match._replace(peptide=completed(match.peptide, truth.fixed))
            if table.omits_fixed_modifications
            else match,
        )
        for table, matches in parts
        for match in matches
    ]
    labels = truth.table.select("native_id", *(factor for factor in FACTORS if factor in truth.table.columns))
    return labels.with_columns(run=pl.lit(name)).hstack(
        mark(truth.answers, best_matches(placed, had_decoys), fdr)
    )


def write_grades(grades: Grades, out: Path) -> tuple[Path, Path]:
    """Write the table and the page, into a folder or beside a name that ends in .tsv or .html."""
    from mzpilot.reports.grades import write_grade_page

    stem = out if out.suffix.lower() in (".tsv", ".html") else out / "grades.tsv"
    table, page = stem.with_suffix(".tsv"), stem.with_suffix(".html")
    protect_inputs([table, page], grades.inputs)
    write_table(grades.by_condition.with_columns(pl.col(pl.Float64).round(5)), table)
    write_grade_page(page, grades.marks, grades.factors, grades.verdict(), grades.fdr)
    return table, page
