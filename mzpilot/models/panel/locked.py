"""A locked panel, and scoring samples with it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Analyte, Cohort
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.models.panel.definition import KIND, SETTING, Definition
from mzpilot.models.panel.levels import Floats, Levels, calibrate, measure, median
from mzpilot.models.panel.options import Calibration
from mzpilot.models.runtime import ModelFile

NO_CALL = "no call"
_FAR_SDS = 6  # a sample whose typical protein is this far from discovery's is on another scale
_LEAST_SPREAD = 0.25  # log2: a change of under 3-fold is never "another scale"
_SHIFTED_SDS = 1.0
_MIN_SAMPLES_FOR_MEDIANS = 20


@dataclass(frozen=True)
class Call:
    sample: str
    score: float | None  # from 0 to 1; None with no call
    call: str  # the panel's case or control label, or NO_CALL
    reason: str = ""  # why there is no call
    missing: tuple[str, ...] = ()  # markers that were not detected


@dataclass(frozen=True)
class Scoring:
    """A call for each injection of type `sample`, in order."""

    calls: tuple[Call, ...]
    calibration: str  # a sentence on how the cohort was put on discovery's scale
    warnings: tuple[str, ...]
    logits: Floats  # for ranking, even where there is no call; NaN if the sample cannot be scored at all
    levels: Floats  # calibrated log2 levels of the markers and then the normalisers


class LockedPanel:
    """One ONNX file that turns protein levels into a score and a call. For research use only."""

    def __init__(self, file: ModelFile) -> None:
        if file.card.kind != KIND:
            raise UserError(
                f"{file.name} is a {file.card.kind} model. Name a file from `mzpilot panel discover`."
            )
        try:
            self.definition = msgspec.json.decode(str(file.card.settings.get(SETTING)), type=Definition)
            is_current = self.definition.features() == file.card.features
        except msgspec.DecodeError:
            is_current = False
        if not is_current:
            raise UserError(f"{file.name} was locked by another version of mzpilot. Score with that version.")
        self.file = file

    @classmethod
    def load(cls, path: Path | str) -> "LockedPanel":
        if Path(path).is_dir() or Path(path).suffix.lower() in (".tsv", ".csv", ".txt", ".xlsx"):
            raise UserError(f"{path} is not a panel. Name the .onnx file from `mzpilot panel discover`.")
        return cls(ModelFile.read(Path(path)))

    def save(self, path: Path) -> None:
        write_bytes(path, self.file.content)

    @property
    def proteins(self) -> tuple[str, ...]:
        return tuple(each.input.recipe.protein for each in self.definition.markers)

    @property
    def normalisers(self) -> tuple[str, ...]:
        return tuple(each.input.recipe.protein for each in self.definition.normalisers)

    @property
    def transitions(self) -> tuple[Analyte, ...]:
        """What the proteins and normalisers were measured with. Empty for a panel from protein-level data."""
        analytes = (analyte for each in self.definition.inputs for analyte in each.recipe.analytes)
        return tuple(analyte for analyte in analytes if analyte.is_transition)

    @property
    def needs_heavy(self) -> bool:
        """Whether any level is a light/heavy ratio, so that the assay must have the heavy partners."""
        return any(each.recipe.is_ratio for each in self.definition.inputs)

    def predict(self, levels: Floats) -> NDArray[np.float32]:
        """The bare graph, with no checks: rows of log2 levels to rows of score, call (0 or 1) and logit."""
        return self.file.run(np.ascontiguousarray(levels, np.float32))

    def score(self, cohort: Cohort, calibration: Calibration = "pools") -> Scoring:
        """Call each sample, or say why not. A sample's score depends on no other sample, only on the pools.

        The exception is `calibration="medians"`, which centres the cohort on discovery's medians.
        """
        definition, names = self.definition, np.array([*self.proteins, *self.normalisers])
        measured = measure(cohort, [each.recipe for each in definition.inputs])
        levels, how = self._calibrated(cohort, measured.values, calibration)
        rows = [row for row, sample in enumerate(cohort.samples) if sample.type == "sample"]
        levels = levels[rows]
        outputs = self.predict(levels) if rows else np.empty((0, 3))
        centres, spreads = np.array([(each.centre, each.spread) for each in definition.inputs]).T
        spreads = np.maximum(spreads, _LEAST_SPREAD)
        distances = median(np.abs(levels - centres) / spreads, axis=1)
        gaps = self._calibration_gaps(cohort) if calibration == "pools" else {}
        calls, logits = [], outputs[:, 2].astype(float)
        for at, row in enumerate(rows):
            sample, is_gap = cohort.samples[row], np.isnan(levels[at])
            missing = tuple(names[: len(self.proteins)][is_gap[: len(self.proteins)]].tolist())
            obstacle = self._obstacle(sample.qc_failure, measured, is_gap, names)
            if obstacle:
                logits[at] = np.nan
            reason = obstacle or self._doubt(missing, names, measured, row, distances[at])
            reason = reason or gaps.get(row, "")
            call = NO_CALL if reason else definition.case if outputs[at, 1] else definition.control
            calls.append(Call(sample.name, None if reason else float(outputs[at, 0]), call, reason, missing))
        warnings = self._shift_warnings(levels[np.isfinite(logits)] - centres, spreads)
        return Scoring(tuple(calls), how, warnings, logits, levels)

    def _shared_pools(self, cohort: Cohort) -> NDArray[np.bool_]:
        materials = self.definition.pool_names
        is_shared = [not (materials and each.subject) or each.subject in materials for each in cohort.samples]
        return cohort.usable("pool") & np.array(is_shared, bool)

    def _calibration_gaps(self, cohort: Cohort) -> dict[int, str]:
        """By row, why a sample is not on the scale of discovery's pools. Nothing if discovery had none."""
        if all(each.pool is None for each in self.definition.inputs):
            return {}
        batches = {cohort.samples[row].batch for row in np.flatnonzero(self._shared_pools(cohort))}
        material = "".join(f" ({name})" for name in self.definition.pool_names)
        return {
            row: f"not calibrated: {f'batch {each.batch}' if batches else 'this cohort'} has no sound "
            f"injection of discovery's pool{material}. Add one, or see --calibrate of `mzpilot panel`"
            for row, each in enumerate(cohort.samples)
            # A pool with no batch serves every sample, and a sample with none takes every pool.
            if not batches or (each.batch and batches.isdisjoint({each.batch, ""}))
        }

    def _calibrated(self, cohort: Cohort, values: Floats, calibration: Calibration) -> tuple[Floats, str]:
        inputs = self.definition.inputs
        if calibration == "medians":
            samples = values[cohort.usable("sample")]
            if len(samples) < _MIN_SAMPLES_FOR_MEDIANS:
                raise UserError(f"Centring on medians needs at least {_MIN_SAMPLES_FOR_MEDIANS} samples.")
            shifts = np.nan_to_num([each.centre for each in inputs] - median(samples))
            return values + shifts, "Centred on discovery's medians, which assumes a like share of cases."
        if calibration == "none":
            return values, "Not calibrated, as asked."
        wanted, is_pool = np.array([each.pool for each in inputs], float), self._shared_pools(cohort)
        if np.isnan(wanted).all() or not is_pool.any():
            return values, "Not calibrated: this cohort and discovery share no pooled standard."
        shifted = calibrate(values, [each.batch for each in cohort.samples], is_pool, wanted)
        return (
            shifted,
            f"Calibrated through {counted(is_pool.sum(), 'pool')}, "
            "taken to be the same material as discovery's.",
        )

    def _obstacle(self, qc_failure: str, measured: Levels, is_gap: NDArray[np.bool_], names: NDArray) -> str:
        """Why no score can be computed."""
        count = len(self.proteins)
        if self.definition.no_call_reason:
            return self.definition.no_call_reason
        if qc_failure:
            return f"failed QC: {qc_failure}"
        if not measured.is_measured[:count].all():
            return f"not measured as in discovery: {', '.join(names[:count][~measured.is_measured[:count]])}"
        if 2 * is_gap[count:].sum() > len(self.normalisers):
            return f"over half of the normalisers are missing: {', '.join(names[count:][is_gap[count:]])}"
        return ""

    def _doubt(
        self, missing: tuple[str, ...], names: NDArray, measured: Levels, row: int, distance: float
    ) -> str:
        """Why a score that can be computed must not be trusted."""
        count, allowed = len(self.proteins), self.definition.max_missing
        is_lost = measured.lost_standard[row]
        # A normaliser that is missing is left out, but one with a wrong area would move every marker.
        is_doubtful = measured.is_doubtful[row] & (
            (np.arange(len(names)) < count) | np.isfinite(measured.values[row])
        )
        if is_doubtful.any():
            return f"not monitored, or the peak is cut or misplaced: {', '.join(names[is_doubtful])}"
        if is_lost[:count].any():
            return f"no heavy standard for {', '.join(names[:count][is_lost[:count]])}"
        if len(missing) > allowed:
            return f"{len(missing)} of {count} proteins are missing ({allowed} may be): {', '.join(missing)}"
        if distance > _FAR_SDS:
            return f"levels lie {distance:.0f} SDs from discovery's: another scale, or a bad load"
        return ""

    def _shift_warnings(self, deviations: Floats, spreads: Floats) -> tuple[str, ...]:
        count, shifts = len(self.proteins), median(deviations)
        # What the normalisers share with the markers does not reach the score.
        shifts = shifts[:count] - np.nan_to_num(median(shifts[count:]))
        shifted = np.array(self.proteins)[np.abs(shifts) > _SHIFTED_SDS * spreads[:count]]
        if 3 * len(shifted) < count or len(deviations) < _MIN_SAMPLES_FOR_MEDIANS:
            return ()
        return (
            f"The medians of {len(shifted)} of the panel's {count} proteins lie over one SD from discovery's "
            f"({', '.join(shifted)}). Unless the subjects differ that much, the scale has changed: scores "
            "may still rank the samples, but the reference value does not carry over. Inject discovery's "
            "pooled standard too, or see --calibrate medians.",
        )
