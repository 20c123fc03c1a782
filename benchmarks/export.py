"""Time `mzpilot export`, start-up included, out to a vendor's list and back in from it."""

import os
import random
import tempfile
from pathlib import Path

from figures import seconds_of

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Assay, Transition
from mzpilot.export.read import import_assay
from mzpilot.formats.assay import write_assay

# Proteins, and the most seconds that a command may take: a third of the time allowed for designing them.
SIZES = ((10, 1.0), (371, 1.0), (3710, 10.0))


def made_up_assay(proteins: int) -> Assay:
    """Two peptides a protein, light and heavy, with four transitions each."""
    draw, rows = random.Random(0), []
    for number in range(2 * proteins):
        light = Peptide("".join(draw.choices("ADEFGHILNPQSTVWY", k=draw.randint(7, 15))) + "K")
        times = {"rt_min": round(draw.uniform(5, 55), 2), "window_min": 2.0}
        for peptide, label in ((light, "light"), (light.shifted([(len(light.sequence), 8.014199)]), "heavy")):
            for ordinal, mz in enumerate(peptide.y_ions()[3:7].tolist(), 4):
                ion = (2, peptide.mz(2), f"y{ordinal}", 1, mz)
                rows.append(Transition(f"P{number // 2}", peptide, *ion, label, **times))
    return tuple(rows)


def timed(source: Path, instrument: str, output: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    cpu_before_s = sum(os.times()[2:4])
    wall_s = seconds_of("export", source, "--instrument", instrument, "-o", output)
    return wall_s, sum(os.times()[2:4]) - cpu_before_s


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for proteins, target_s in SIZES:
            assay = made_up_assay(proteins)
            write_assay(assay, folder / "assay.tsv")
            for source, instrument in (("assay.tsv", "altis"), ("altis.csv", "sciex")):
                wall, cpu = timed(folder / source, instrument, folder / f"{instrument}.csv")
                print(
                    f"{len(assay):,} transitions, {source} to {instrument}: "
                    f"{wall:.2f} s (CPU {cpu:.2f} s); target {target_s:g} s"
                )
            same = sum(
                (str(back.peptide), back.fragment, back.label) == (str(row.peptide), row.fragment, row.label)
                for back, row in zip(import_assay(folder / "sciex.csv").assay, assay, strict=True)
            )
            print(f"  the same after both steps: {same:,}; target {len(assay):,}")


if __name__ == "__main__":
    main()
