"""Reading finished runs back from their `psms.tsv` and `scans.tsv`."""

from pathlib import Path

import polars as pl

from mzpilot.chemistry.kits import Kit
from mzpilot.errors import UserError
from mzpilot.formats.reporter_exports import bare_sequence, kit_of, reporter_columns, titled_channels
from mzpilot.formats.tables import column_key
from mzpilot.formats.wide_tables import WideTable, any_of
from mzpilot.workflows.evidence import evidence_table
from mzpilot.workflows.quantify import Evidence

PSMS, SCANS = "psms.tsv", "scans.tsv"
# A free N-terminus or a lysine without its tag.
_BARE_SITE = r"^[A-Z](?:[^\[]|$)|^[^QEC\[]\[|K(?:[^\[]|$)"


def _open(path: Path) -> WideTable:
    table = WideTable(path, lambda cells: "nativeid" in map(column_key, cells))
    if not any(table.columns):
        raise UserError(f"{path} has no column named 'native_id'. Give the folder that mzpilot wrote.")
    return table


def run_folders(path: Path) -> list[Path]:
    """The runs that a path stands for: an experiment's folder, a run's, or a table in that. Else none."""
    folder = path.parent if path.name in (PSMS, SCANS) and path.is_file() else path
    candidates = [folder] if folder != path or (folder / SCANS).is_file() else sorted(folder.glob("*/"))
    found = [each for each in candidates if (each / PSMS).is_file() and (each / SCANS).is_file()]
    if path.is_dir() and not found:
        raise UserError(
            f"{path} holds no finished run with {PSMS} and {SCANS}. Give the folder that 'mzpilot run' wrote "
            "with --fasta, or a table of PSMs."
        )
    return found


def read_evidence(folder: Path, declared: Kit | None = None) -> Evidence:
    psms, scans = _open(folder / PSMS), _open(folder / SCANS)
    titles, names = titled_channels(scans, "raw")
    kit, channels = kit_of(scans.path, len(names), names, declared) if names else (None, [])
    native_id, parent = scans.text("native_id"), scans.text("ms2_native_id")
    # MS2 scans of an MS3 run may show reporters too, but do not quantify.
    reporters = pl.DataFrame(
        {"scan": parent if (parent != "").any() and kit else native_id}
        | {name: scans.numbers(name) for name in ("ssn", "injection_ms")}
        | {
            name: values.cast(pl.Float32)
            for name, values in reporter_columns(scans, titles, channels).items()
        }
    )
    if kit and not reporters.filter(pl.col("scan") != "").select(channels).sum_horizontal().sum():
        reporters = reporters.with_columns(scan=native_id)
    peptide = psms.text("peptide")
    identified = pl.DataFrame(
        {
            "scan": psms.text("native_id"),
            "sequence": bare_sequence(peptide),
            "peptide": peptide,
            "protein": psms.text("protein"),
            "is_decoy": any_of(psms, ("is_decoy",), ("true", "1")),
            "is_labelled": ~peptide.str.replace_all(r"\[[^\]]*\]", "[]").str.contains(_BARE_SITE),
            "charge": psms.numbers("charge").fill_nan(None),
        }
        | {name: psms.numbers(name) for name in ("score", "q_value", "isolation_specificity")}
    )
    return Evidence(
        folder.resolve().name, kit, evidence_table(identified, reporters, channels), len(native_id)
    )
