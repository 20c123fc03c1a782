"""Time `mzpilot export`, start-up included, out to a vendor's list and back in from it."""

import random
from pathlib import Path

from figures import figure, run_command, run_parts, wall_and_cpu_s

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


def there_and_back(folder: Path) -> None:
    for proteins, target_s in SIZES:
        assay = made_up_assay(proteins)
        write_assay(assay, folder / "assay.tsv")
        for source, instrument in (("assay.tsv", "altis"), ("altis.csv", "sciex")):
            flags = "--instrument", instrument, "-o", folder / f"{instrument}.csv"
            wall_s, cpu_s = wall_and_cpu_s(run_command, "export", folder / source, *flags)
            name = f"{len(assay):,} transitions, {source} to {instrument}"
            figure(name, f"{target_s:g} s", f"{wall_s:.2f} s (CPU {cpu_s:.2f} s)", is_met=wall_s <= target_s)
        same = sum(
            (str(back.peptide), back.fragment, back.label) == (str(row.peptide), row.fragment, row.label)
            for back, row in zip(import_assay(folder / "sciex.csv").assay, assay, strict=True)
        )
        figure("The same after both steps", f"{len(assay):,}", f"{same:,}", is_met=same == len(assay))


if __name__ == "__main__":
    run_parts(there_and_back)
