"""A run that is coming in: numbering, scoring, and gathering scans into groups to commit."""

import copy
import math
import time
from collections import Counter, deque
from pathlib import Path

import msgspec
import numpy as np

from mzpilot.daemon.status import RunStatus
from mzpilot.daemon.store import Group, Progress
from mzpilot.domain.findings import RunFindings
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.streaming.protocol import Frames, Numbered, RunEnd, ScanMessage
from mzpilot.workflows.analyser import RunAnalyser

COMMIT_AFTER_S = 0.2
SILENT_AFTER_S = 15.0
_COMMIT_AFTER_BYTES = 4 * 1024**2
_LAGS_KEPT = 8192
_RATE_SAMPLES, _RATE_SAMPLE_S = 8, 0.5


class IncomingRun:
    def __init__(self, folder: Path, progress: Progress, analyser: RunAnalyser) -> None:
        self.folder, self.analyser = folder, analyser
        self.progress = progress  # of what is received, which runs ahead of what is committed
        self.committed_seq = progress.seq
        self.sender = b""
        self.heard_s = time.monotonic()
        self.commit_due_s: float | None = None
        self.duplicates = 0
        self.lags_s: deque[float] = deque(maxlen=_LAGS_KEPT)
        self._least_lag_s = math.inf
        self._judged_scans, self._judged_s = 0, self.heard_s
        self._scans: list[Frames] = []
        self._chromatograms: list[Frames] = []
        self._waiting_bytes = 0
        self._by_level: Counter[int] = Counter()
        self._rate_samples = deque([(self.heard_s, self._by_level.copy())], _RATE_SAMPLES)

    def accept(self, message: Numbered, item: Scan | Chromatogram | None, frames: Frames) -> None:
        """Take the next message in order."""
        progress = self.progress
        if isinstance(item, Scan):
            try:
                self.analyser.add(item)
            except Exception as error:  # else its sender would bring the daemon down again at each restart
                self.reject(message.seq, f"scoring it failed, which is a fault in mzpilot: {error!r}")
                return
            if isinstance(message, ScanMessage) and message.sent_s is not None:
                self.lags_s.append(time.time() - message.sent_s)
                self._least_lag_s = min(self._least_lag_s, self.lags_s[-1])
            self._scans.append(frames)
            self._by_level[item.header.ms_level] += 1
            progress.scans += 1
        elif item:
            self._chromatograms.append(frames)
            progress.info.chromatograms += 1
        elif isinstance(message, RunEnd):
            progress.info.is_ended, progress.info.problem = True, message.problem
        self._waiting_bytes += sum(map(len, frames))
        self._advance(message.seq, urgent=progress.info.is_ended or self._waiting_bytes > _COMMIT_AFTER_BYTES)

    def reject(self, seq: int, reason: str) -> None:
        """Count the next message in order as malformed, and go on without it."""
        info = self.progress.info
        info.rejected, info.rejection = info.rejected + 1, info.rejection or f"message {seq}, {reason}"
        self._advance(seq)

    def resume_at(self, next_seq: int) -> None:
        """The sender has nothing older. Whatever lies between is lost, and is counted."""
        lost = max(next_seq - 1 - self.progress.seq, 0)
        self.progress.info.lost += lost
        self._advance(self.progress.seq + lost, urgent=True)

    def _advance(self, seq: int, urgent: bool = False) -> None:
        self.progress.seq = seq
        if urgent or self.commit_due_s is None:
            self.commit_due_s = 0.0 if urgent else time.monotonic() + COMMIT_AFTER_S

    def take_group(self) -> Group:
        progress = msgspec.structs.replace(self.progress, info=copy.copy(self.progress.info))
        group = Group(
            progress,
            self._scans,
            self._chromatograms,
            self.analyser.take_records(),
            self.analyser.learned,
            self._waiting_bytes,
        )
        self._scans, self._chromatograms, self._waiting_bytes, self.commit_due_s = [], [], 0, None
        return group

    def sample_rates(self, now_s: float) -> None:
        if now_s >= self._rate_samples[-1][0] + _RATE_SAMPLE_S:
            self._rate_samples.append((now_s, self._by_level.copy()))

    def _scans_per_s(self, now_s: float) -> dict[str, float]:
        then_s, counts = self._rate_samples[0]
        span_s = max(now_s - then_s, _RATE_SAMPLE_S)
        return {
            f"ms{level}": round((count - counts[level]) / span_s, 1)
            for level, count in sorted(self._by_level.items())
        }

    def status(self, findings: RunFindings | None, now_s: float) -> RunStatus:
        judged_scans = findings.scans if findings else 0
        if judged_scans != self._judged_scans or judged_scans >= self.progress.scans:
            self._judged_scans, self._judged_s = judged_scans, now_s
        lags_ms = np.array(self.lags_s) * 1000
        rank = int(0.99 * len(lags_ms))
        return RunStatus(
            self.folder.name,
            "silent" if now_s > self.heard_s + SILENT_AFTER_S else "receiving",
            self.progress.scans,
            self._scans_per_s(now_s),
            lag_ms=round(float(lags_ms[-1]), 3) if self.lags_s else None,
            lag_p99_ms=round(float(np.partition(lags_ms, rank)[rank]), 3) if self.lags_s else None,
            duplicates=self.duplicates,
            findings=findings,
            behind_s=round(self.lags_s[-1] - self._least_lag_s, 1) if self.lags_s else 0.0,
            findings_age_s=round(now_s - self._judged_s, 1),
            taken_name=self.progress.taken_name,
        )
