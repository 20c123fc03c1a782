"""The search of random panels, in seeded chunks that any number of workers can share and resume."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib
import msgspec
import numpy as np
from numpy.typing import NDArray

from mzpilot.formats.files import write_bytes
from mzpilot.models.panel.levels import Floats
from mzpilot.models.panel.logistic import FINE_TOLERANCE, CrossValidator
from mzpilot.models.panel.options import Options
from mzpilot.models.panel.splits import Outcomes

Panels = NDArray[np.int64]
CHUNK = 2048
_VERSION = 1  # of the checkpoint, and of how panels are drawn and scored
_RESCORED = 2  # times `top`: these are fitted again to full precision, which settles the order
_COVERAGE = 15  # draws for each possible panel, after which none is likely to be untried
_SAVE_EVERY_S = 2.0


@dataclass(frozen=True)
class Runner:
    """Where a search runs. None of this changes its result."""

    jobs: int = 1  # threads; under `joblib.parallel_config(backend="dask")`, the cluster's workers
    folder: Path | None = None  # for checkpoints
    advance: Callable[[int], None] = lambda panels: None


@dataclass(frozen=True, eq=False)
class Search:
    panels: Panels  # the best first; a line of protein numbers each
    partial_auc: Floats
    protein_count: int
    tried: int
    unconverged: int

    @property
    def frequencies(self) -> NDArray[np.intp]:
        return np.bincount(self.panels.ravel(), minlength=self.protein_count)

    @property
    def cooperative_scores(self) -> Floats:
        """How often each protein is on a top panel, over what chance would give."""
        return self.frequencies / (self.panels.size / self.protein_count)

    def p_values(self) -> Floats:
        """The one-sided binomial chance of each protein's frequency."""
        from scipy.special import bdtrc

        return bdtrc(self.frequencies - 1, len(self.panels), self.panels.shape[1] / self.protein_count)


class _Checkpoint(msgspec.Struct):
    chunks: int = 0
    panels: list[list[int]] = []
    areas: list[float] = []
    unconverged: int = 0


def draw_panels(count: int, size: int, proteins: int, rng: np.random.Generator) -> Panels:
    """Uniformly random sets of different proteins, by Floyd's method."""
    panels = np.empty((count, size), np.int64)
    for at, highest in enumerate(range(proteins - size, proteins)):
        drawn = rng.integers(0, highest + 1, count)
        panels[:, at] = np.where((panels[:, :at] == drawn[:, None]).any(axis=1), highest, drawn)
    return np.sort(panels, axis=1)


def _best(panels: Panels, areas: NDArray, count: int) -> tuple[Panels, NDArray]:
    """The best distinct panels. Of equals, the one drawn first wins, so that no protein is favoured."""
    firsts: dict[bytes, int] = {}
    for at in np.argsort(-areas, kind="stable"):
        firsts.setdefault(panels[at].tobytes(), at)
        if len(firsts) == count:
            break
    return panels[list(firsts.values())], areas[list(firsts.values())]


def _search_chunk(
    validator: CrossValidator, seed: Sequence[int], count: int, size: int, keep: int
) -> tuple[Panels, NDArray, int]:
    panels = draw_panels(count, size, validator.signed.shape[1] - 1, np.random.default_rng(seed))
    scores = validator.score(panels)
    return *_best(panels, scores.partial_auc, keep), scores.unconverged


def _checkpoint_path(folder: Path, validator: CrossValidator, *choices: object) -> Path:
    content = [
        validator.signed.tobytes(),
        validator.held.tobytes(),
        repr((validator.ridge, *choices)).encode(),
    ]
    return folder / f"v{_VERSION}-{hashlib.sha256(b''.join(content)).hexdigest()[:24]}.json"


def _resume(path: Path | None) -> _Checkpoint:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Checkpoint) if path else _Checkpoint()
    except (OSError, msgspec.DecodeError):
        return _Checkpoint()


def search_panels(
    standardised: Floats, outcomes: Outcomes, options: Options, runner: Runner, fold: int = 0
) -> Search:
    """Rank random panels by their mean held-out partial AUC. All panels meet the same splits."""
    proteins = standardised.shape[1]
    size = max(min(options.panel_size, proteins // 2), 1)
    possible = math.comb(proteins, size)
    total = min(options.panels, _COVERAGE * possible)
    top = max(min(options.top, min(total, possible) // 10), 1)
    is_held = outcomes.monte_carlo(options.splits, np.random.default_rng([options.seed, fold, 1]))
    validator = CrossValidator.of(standardised, outcomes.is_case, is_held, options.ridge)
    path = runner.folder and _checkpoint_path(runner.folder, validator, options.seed, fold, total, size, top)

    state, keep, saved_at = _resume(path), _RESCORED * top, time.monotonic()
    counts = [min(CHUNK, total - start) for start in range(0, total, CHUNK)]
    runner.advance(options.panels - sum(counts[state.chunks :]))
    panels, areas = np.array(state.panels, np.int64).reshape(-1, size), np.array(state.areas)
    tasks = [
        joblib.delayed(_search_chunk)(validator, [options.seed, fold, 2, chunk], counts[chunk], size, keep)
        for chunk in range(state.chunks, len(counts))
    ]
    # The kernels release the GIL, so threads serve, and start at once.
    results = joblib.Parallel(runner.jobs, prefer="threads", return_as="generator", batch_size=1)(tasks)
    for chunk, (found, found_areas, unconverged) in enumerate(results, state.chunks):
        panels, areas = _best(np.vstack([panels, found]), np.append(areas, found_areas), keep)
        state = _Checkpoint(chunk + 1, panels.tolist(), areas.tolist(), state.unconverged + unconverged)
        if path and (state.chunks == len(counts) or time.monotonic() > saved_at + _SAVE_EVERY_S):
            write_bytes(path, msgspec.json.encode(state))
            saved_at = time.monotonic()
        runner.advance(counts[chunk])
    panels, areas = _best(panels, validator.score(panels, FINE_TOLERANCE).partial_auc, top)
    return Search(panels, areas.astype(np.float64), proteins, total, state.unconverged)
