"""Searching a file, by the same final pass that ends a run in the daemon."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

import msgspec
import polars as pl

from mzpilot.callbacks import Progress, no_progress
from mzpilot.domain.findings import Alert
from mzpilot.domain.scan import Scan
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.spectra import read_spectra
from mzpilot.search.engine import SearchEngine
from mzpilot.streaming.protocol import decode_request, encode_item
from mzpilot.workflows.analyser import analyse_run
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.records import RunInfo
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.tables import psm_output
from mzpilot.workflows.verdict import run_findings

_SPOOL_IN_MEMORY_BYTES = 128 * 1024**2
_SEARCH_ALERTS = (
    "kit-mismatch",
    "few-identifications",
    "search-capped",
    "labelling",
    "mass-offset",
    "cysteine",
)


@dataclass(frozen=True)
class Search:
    psms: pl.DataFrame  # the columns of `psms.tsv`
    summary: list[str]
    alerts: list[Alert]
    damage: str | None = None  # set if only part of the file could be read


class _Replay:
    """Reads a file once, and gives its scans again from a spool, which is many times faster than parsing."""

    def __init__(self, scans: Iterator[Scan], spool: IO[bytes], on_progress: Progress) -> None:
        self._scans, self._spool, self._on_progress = scans, spool, on_progress
        self._sizes: list[int] = []
        self.damage: str | None = None

    def __call__(self) -> Iterator[Scan]:
        if self._sizes:
            self._spool.seek(0)
            for done, size in enumerate(self._sizes):
                yield cast(Scan, decode_request(msgspec.msgpack.decode(self._spool.read(size)))[1])
                self._on_progress(done, len(self._sizes))
            return
        try:
            for scan in self._scans:
                self._sizes.append(
                    self._spool.write(msgspec.msgpack.encode(encode_item(scan, "spool", 0, 0)))
                )
                yield scan
        except UserError as error:
            if not self._sizes:
                raise
            self.damage = str(error)


def search_scans(scans: Callable[[], Iterable[Scan]], settings: Settings, engine: SearchEngine) -> Search:
    """Search a run's scans, which `scans()` gives in time order. It is called twice."""
    result = RunResult(RunInfo("search"), *analyse_run(scans, settings, engine), engine, is_final=True)
    if not len(result.searched_rows):
        raise UserError("There is no MS2 spectrum with a precursor in positive mode, so nothing to search.")
    findings = run_findings(result, Inputs(settings))
    alerts = [alert for alert in findings.alerts if alert.code in _SEARCH_ALERTS]
    return Search(psm_output(result), findings.summary(), alerts)


def search_file(
    path: Path,
    settings: Settings,
    *,
    engine: SearchEngine | None = None,
    on_progress: Progress = no_progress,
) -> Search:
    """Search an mzML, MGF or MS2 file. To search many with the same settings, make one `engine` for all."""
    settings.check()
    if not engine:
        if not settings.search.fasta:
            raise UserError("Name the proteins to search with --fasta.")
        engine = SearchEngine(read_fasta(Path(settings.search.fasta)), settings.search)
    with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES) as spool:
        scans = _Replay(read_spectra(Path(path)), spool, on_progress)
        return replace(search_scans(scans, settings, engine), damage=scans.damage)
