"""Comet and mzpilot on the grid: `python benchmarks/simulation_profile.py [--keep FOLDER]`.

Both search the first spectra of each condition, in a file for each length and number of modifications.
With --keep, the spectra and Comet's results are used again, and only mzpilot searches.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import polars as pl
import simulation_engines as engines

from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.output import write_table
from mzpilot.formats.peak_list_writer import write_ms2
from mzpilot.simulation.grading import summarise
from mzpilot.simulation.grid import FACTORS, conditions
from mzpilot.simulation.spectra import VARIABLE_MODIFICATIONS, PeptidePool, simulate_spectra
from mzpilot.simulation.tables import spectra_table, truth_path
from mzpilot.workflows.simulate.grade import grade_files, write_grades
from mzpilot.workflows.simulate.spectra import FASTA_NAME, SpectraJob

SHOWN = {
    "accuracy": "Top match right",
    "identified_share": "Right and accepted",
    "true_error_rate": "Wrong among accepted",
    "sequence_error_rate": "Wrong sequence among accepted",
}
WORST = 5


def write_sample(pool, job, group, count, spectra):
    """The spectra that open each condition's file in `simulate spectra --grid`, numbered anew."""
    scans, truths = [], []
    for condition in group:
        made = simulate_spectra(pool, condition, job.count, job.seed)
        scans += made.scans[:count]
        truths.append(spectra_table(made, condition).head(count))
    numbers = pl.format("scan={}", pl.int_range(1, pl.len() + 1))
    write_table(pl.concat(truths).with_columns(native_id=numbers), truth_path(spectra.parent, spectra.stem))
    write_ms2(scans, spectra)


def search_with_comet(folder, count):
    """Each file of spectra, with the variable modifications to look for and Comet's table."""
    job = SpectraJob(folder)
    write_fasta(job.proteome, folder / FASTA_NAME)
    pool, searched = PeptidePool(job.proteome), []
    for (length, modifications), group in itertools.groupby(conditions(), lambda condition: condition[:2]):
        spectra = folder / f"len{length}_mod{modifications}_first{count}.ms2"
        variable = VARIABLE_MODIFICATIONS if modifications.high else [engines.OXIDATION]
        kept = spectra.with_suffix(".comet.txt")
        if not kept.exists():
            write_sample(pool, job, group, count, spectra)
            with engines.timed(f"Comet on {spectra.name}"):
                engines.comet(spectra, folder / FASTA_NAME, variable).replace(kept)
        searched.append((spectra, variable, kept))
    return searched


def placed_only(table):
    """A copy of our table without the matches whose sites the spectrum leaves open."""
    copy = table.parent / "placed" / table.name
    write_table(pl.read_csv(table, separator="\t").filter("sites_placed"), copy)
    return copy


def percent(share):
    return "" if share is None else f"{100 * share:.1f}"


def print_by_factor(grades):
    print("| Factor | Level |", " | ".join(f"{title}, %" for title in SHOWN.values()), "|")
    print("|---" * (2 + len(SHOWN)) + "|")
    rows = [
        (f"{factor.title} | {span}", {name: str(span)})
        for name, factor in FACTORS.items()
        for span in factor.levels
    ]
    for label, level in [*rows, ("All |", {})]:
        found = [summarise(each.marks.filter(True, **level)).row(0, named=True) for each in grades.values()]
        print(
            f"| {label} |", " | ".join(" / ".join(percent(row[name]) for row in found) for name in SHOWN), "|"
        )


def print_overall(grades):
    print("| Engine | Accepted at 1% | Wrong | True error rate | By sequence alone |\n" + "|---" * 5 + "|")
    for engine, graded in grades.items():
        total = graded.overall
        rates = (f"{total[name] or 0:.2%}" for name in ("true_error_rate", "sequence_error_rate"))
        print(f"| {engine} | {total['accepted']:,} | {total['accepted_wrong']:,} |", " | ".join(rates), "|")


def print_worst(grades):
    print("| Engine | Condition | Accepted | Wrong | Wrong sequence | True error rate |\n" + "|---" * 6 + "|")
    for engine, graded in grades.items():
        # A rate among a handful of matches says little.
        table = graded.by_condition.filter(5 * pl.col("accepted") >= pl.col("spectra"))
        worst = table.sort("true_error_rate", descending=True, maintain_order=True).head(WORST)
        for row in worst.iter_rows(named=True):
            name = "_".join(f"{factor.abbreviation}{row[name]}" for name, factor in FACTORS.items())
            sequences = round(row["sequence_error_rate"] * row["accepted"])
            counts = f"{row['accepted']} | {row['accepted_wrong']} | {sequences}"
            print(f"| {engine} | `{name}` | {counts} | {row['true_error_rate']:.0%} |")


def profile(folder, count):
    searched = search_with_comet(folder, count)
    results = {"Comet": [table for *_, table in searched], "mzpilot": []}
    for spectra, variable, _ in searched:
        with engines.timed(f"mzpilot on {spectra.name}"):
            results["mzpilot"].append(engines.ours(spectra, folder / FASTA_NAME, variable))
    grades = {engine: grade_files(paths, folder) for engine, paths in results.items()}
    placed = grade_files(list(map(placed_only, results["mzpilot"])), folder)
    print_overall(grades | {"mzpilot, where `sites_placed`": placed})
    for print_table in (print_by_factor, print_worst):
        print()
        print_table(grades)
    for engine, graded in grades.items():
        write_grades(graded, folder / "grades" / f"{engine}.html")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the spectra, results and grade pages")
    parser.add_argument("--first", type=int, default=50, help="spectra of each condition, up to 1000")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        profile(arguments.keep or Path(scratch), arguments.first)
