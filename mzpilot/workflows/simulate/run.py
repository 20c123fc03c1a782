"""Simulating a run into files, or live into a daemon."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from mzpilot.callbacks import Progress, no_progress
from mzpilot.domain.assay import Assay
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.domain.shell import quoted
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.export.read import import_assay
from mzpilot.export.rows import is_isolation_list
from mzpilot.formats.assay import write_assay
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.lot import read_lot_sheet
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.formats.output import write_table
from mzpilot.simulation import tables
from mzpilot.simulation.reporters import Reporters
from mzpilot.simulation.run import Fault, RunSpec, SimulatedRun
from mzpilot.simulation.targets import schedule_end_min
from mzpilot.workflows.simulate.record import RECORD_NAME, claim_files, is_same_file
from mzpilot.workflows.targeted.traces import with_products

_WASH_MIN = 1.0


@dataclass(frozen=True)
class RunFiles:
    """A run's files stand together, and their names start with its own."""

    mzml: Path
    name: str

    @classmethod
    def at(cls, out: Path) -> "RunFiles":
        """`out` is the mzML file, or a folder for `simulated.mzML`."""
        for suffix in (".mzml", ".mzml.gz"):
            if out.name.lower().endswith(suffix):
                return cls(out, out.name[: -len(suffix)])
        return cls(out / "simulated.mzML", "simulated")

    def beside(self, ending: str) -> Path:
        return self.mzml.with_name(self.name + ending)


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that the user gave, so that the others keep their defaults."""
    return {name: value for name, value in settings.items() if value is not None}


def split_list(text: str | None) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",")) if text else ()


def split_numbers(text: str | None, flag: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, split_list(text)))
    except ValueError:
        raise UserError(f"{flag} {text} is not a list of numbers. Separate them with commas.") from None


def fit_duration(settings: dict[str, Any], assay: Assay) -> dict[str, Any]:
    """Make the run as long as its assay's schedule, unless the user gave a length that cuts it short."""
    end_min = schedule_end_min(assay)
    if not end_min:
        return settings
    settings = {"duration_min": end_min + _WASH_MIN, **settings}
    if any(row.rt_min and row.rt_min > settings["duration_min"] for row in assay):
        raise UserError(
            f"The assay is scheduled until {end_min:.1f} min, but the run ends at "
            f"{settings['duration_min']:g}. Give a longer --minutes, or leave it out."
        )
    return settings


def listed_assay(path: Path | None) -> tuple[Assay, dict[str, Any]]:
    """Any list that `export` reads, and the settings that it implies for a run."""
    if not path:
        return (), {}
    imported = import_assay(path)
    implied = {"mode": "prm" if is_isolation_list(imported.assay) else "mrm"}
    length_min = imported.choices.get("run_length_min")
    return with_products(imported.assay), implied | given({"duration_min": length_min})


def prepare_run(
    settings: dict[str, Any],
    faults: Sequence[str] = (),
    fasta: Path | None = None,
    assay: Path | None = None,
    lot: Path | None = None,
) -> SimulatedRun:
    """A run from fields of `RunSpec`, of which None takes the default, and the user's files."""
    transitions, implied = listed_assay(assay)
    settings = fit_duration({"mode": "ft-ms2", **implied, **given(settings)}, transitions)
    spec = RunSpec(**settings, faults=tuple(map(Fault.parse, faults)))
    if lot and not spec.tags:
        raise UserError(f"{lot} describes tags, and this run has none. Leave out --lot.")
    impurities = read_lot_sheet(lot).matrix(spec.tags).T if lot and spec.tags else None
    return SimulatedRun(spec, read_fasta(fasta) if fasta else None, lot=impurities, assay=transitions)


def _write_lot(reporters: Reporters, channels: Sequence[str], path: Path) -> None:
    lot = pl.DataFrame(reporters.lot.round(6), list(channels), orient="row")
    write_table(lot.insert_column(0, pl.Series("tag", channels)), path)


def _companions(run: SimulatedRun) -> dict[str, Callable[[Path], None]]:
    """By their endings: what an analysis needs, and the truth that is known beforehand."""
    writers: dict[str, Callable[[Path], None]] = {
        ".fasta": functools.partial(write_fasta, run.proteome),
        ".truth-proteins.tsv": functools.partial(write_table, tables.protein_table(run.protein_truth)),
        ".truth-faults.tsv": functools.partial(write_table, tables.fault_table(run.faults)),
    }
    if run.assay:
        writers[".assay.tsv"] = functools.partial(write_assay, run.assay)
    if run.reporters:
        writers[".samples.tsv"] = functools.partial(write_table, tables.sample_sheet(run))
        writers[".lot.tsv"] = functools.partial(_write_lot, run.reporters, run.spec.channels)
    return writers


def write_inputs(run: SimulatedRun, files: RunFiles, keep: Sequence[Path | None] = ()) -> None:
    """Write all that goes with the run but the truth of its scans. Files in `keep` are spared."""
    writers = {
        files.beside(ending): write
        for ending, write in _companions(run).items()
        if not any(is_same_file(files.beside(ending), path) for path in keep)
    }
    outputs = [*writers, files.mzml, files.beside(tables.TRUTH_SUFFIX)]
    claim_files(files.beside(f".{RECORD_NAME}"), run.spec, outputs)
    for path, write in writers.items():
        write(path)


def write_acquired_truth(run: SimulatedRun, files: RunFiles) -> None:
    if run.trace_truth or run.scan_truth:
        table = tables.trace_table(run.trace_truth) if run.trace_truth else tables.scan_table(run)
        write_table(table, files.beside(tables.TRUTH_SUFFIX))


def _analysis_command(run: SimulatedRun, files: RunFiles) -> str:
    endings = {"--assay": ".assay.tsv"} if run.assay else {"--fasta": ".fasta"}
    if run.reporters:
        endings |= {"--samples": ".samples.tsv", "--lot": ".lot.tsv"}
    flags = [f"{flag} {quoted(files.beside(ending))}" for flag, ending in endings.items()]
    if run.reporters:
        flags.append(f"--tags {run.spec.kit}")
    return f"mzpilot run {quoted(files.mzml)} {' '.join(flags)} --out results"


def _reporting(run: SimulatedRun, on_progress: Progress) -> Iterator[Scan | Chromatogram]:
    for item in run:
        if isinstance(item, Scan):
            on_progress(round(60 * (item.header.rt_min or 0)), round(60 * run.spec.duration_min))
        yield item


def deliver_run(
    run: SimulatedRun,
    out: Path | None,
    address: str | None = None,
    speed: str = "1",
    keep: Sequence[Path | None] = (),
    on_progress: Progress = no_progress,
    on_silence: Callable[[], None] = lambda: None,
) -> str:
    """Send the run to `address`, or else write mzML. Inputs and truth go to `out`. Says what was done."""
    if out is None and address is None:
        raise UserError("Say where the run goes: -o for files, --to for a running daemon, or both.")
    files = RunFiles.at(out or Path())
    if address:
        from mzpilot.streaming.address import endpoint
        from mzpilot.streaming.playback import parse_speed, send_run

        address, pace = endpoint(address), parse_speed(speed)
    if out:
        write_inputs(run, files, keep)
    items = _reporting(run, on_progress)
    try:
        if address:
            sent = send_run(
                files.name, items, address=address, speed=pace, simulated=True, on_silence=on_silence
            )
            if sent.problem:
                raise UserError(sent.problem)
        else:
            write_mzml(items, files.mzml)
    except KeyboardInterrupt:
        # The daemon keeps what it got of a rehearsal that is stopped early.
        if out and address:
            write_acquired_truth(run, files)
        raise
    if out:
        write_acquired_truth(run, files)
    scans = sum(not truth.lost for truth in run.scan_truth)
    what = (
        counted(len(run.trace_truth), "simulated trace")
        if run.trace_truth
        else counted(scans, "simulated scan")
    )
    beside = f" The FASTA, sheets and truth are in {files.beside('.*')}" if out else ""
    if address:
        return f"Sent {what} to {address}.{beside}\nNext: mzpilot status --to {address}"
    return f"Wrote {what} to {files.mzml}.{beside}\nNext: {_analysis_command(run, files)}"
