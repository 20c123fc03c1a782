"""Run MS2PIP's HCDch2 model for `models.py`, in an environment of its own: PRECURSORS.tsv OUT.tsv."""

import csv
import sys
from pathlib import Path

from ms2pip import predict_batch
from psm_utils import PSM, PSMList


def main(source: Path, out: Path) -> None:
    with source.open() as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    names = (
        row["peptide"].replace("UNIMOD:4]", "+57.021464]").replace("UNIMOD:35]", "+15.994915]")
        for row in rows
    )
    psms = [
        PSM(peptidoform=f"{name}/{row['charge']}", spectrum_id=at)
        for at, (name, row) in enumerate(zip(names, rows, strict=True))
    ]
    with out.open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t")
        writer.writerow(["peptide", "charge", "ion_type", "ordinal", "fragment_charge", "intensity"])
        for result in predict_batch(PSMList(psm_list=psms), model="HCDch2", processes=1):
            row = rows[result.psm_index]
            for series, levels in (result.predicted_intensity or {}).items():
                ion_charge = int(series[1:] or 1)
                for ordinal, level in enumerate(levels, 1):  # MS2PIP gives log2(intensity + 0.001)
                    writer.writerow(
                        [row["peptide"], row["charge"], series[0], ordinal, ion_charge, 2.0**level - 0.001]
                    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
