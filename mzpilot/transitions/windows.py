"""Giving each option its time and window."""

import functools
import zlib
from collections.abc import Sequence

import numpy as np

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.models.retention import RetentionModel
from mzpilot.transitions.evidence import Knowledge, Library
from mzpilot.transitions.labels import STANDARD_IRT
from mzpilot.transitions.limits import Limits
from mzpilot.transitions.plan import MEASURED_TIME, PREDICTED_TIME
from mzpilot.transitions.ranking import Experience, Option
from mzpilot.transitions.timing import IRT_SD, Gradient, robust_curve, steadied

_MAX_ANCHORS = 2000
_ENOUGH_WITHOUT_STANDARDS = 100
_MIN_LIBRARY_TIMES, _MIN_LIBRARY_CORRELATION = 20, 0.8


def window_for(doubt_min: float, settings: AssaySettings, limits: Limits) -> float:
    """Room for the whole peak, wherever within the doubt its apex falls."""
    return limits.rounded_window(max(settings.peak_width_s / 60 + 2 * doubt_min, settings.min_window_min))


def _sample(texts: Sequence[str]) -> list[str]:
    """By a checksum, so that the sample changes little as peptides are added."""
    return sorted(texts, key=lambda text: zlib.crc32(text.encode()))[:_MAX_ANCHORS]


class Clock:
    def __init__(
        self, retention: RetentionModel, library: Library, settings: AssaySettings, limits: Limits
    ) -> None:
        self._retention, self._library, self._settings, self._limits = retention, library, settings, limits
        self._predictions: dict[str, float] = {}

    def _predicted(self, texts: Sequence[str]) -> list[float]:
        new = [text for text in texts if text not in self._predictions]
        irts = self._retention.predict([Peptide.parse(text) for text in new])
        self._predictions.update(zip(new, irts.tolist(), strict=True))
        return [self._predictions[text] for text in texts]

    @functools.cached_property
    def _library_irts(self) -> dict[str, float]:
        """A library's times, in whatever unit, put on the iRT scale through the model."""
        times = self._library.times
        sample = _sample(list(times))
        own, predicted = np.array([times[text] for text in sample]), np.array(self._predicted(sample))
        if (
            len(own) < _MIN_LIBRARY_TIMES
            or not np.ptp(own)
            or np.corrcoef(own, predicted)[0, 1] < _MIN_LIBRARY_CORRELATION
        ):
            return {}
        return dict(
            zip(times, robust_curve(own, predicted)(np.array(list(times.values()))).tolist(), strict=True)
        )

    def _irts(self, texts: Sequence[str], predicted: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Each peptide's best known iRT, and its error."""
        known = [
            (STANDARD_IRT[text], IRT_SD["standard"])
            if text in STANDARD_IRT
            else (self._library_irts[text], IRT_SD["library"])
            if text in self._library_irts
            else (irt, IRT_SD["predicted"])
            for text, irt in zip(texts, predicted, strict=True)
        ]
        irt, sd = np.array(known).reshape(-1, 2).T
        return irt, sd

    def gradient(self, knowledge: Knowledge) -> Gradient:
        """From standards where there is little else, or else from all peptides with a measured time."""
        times = knowledge.timed_peptides()
        standards = [text for text in times if text in STANDARD_IRT] * (
            len(times) < _ENOUGH_WITHOUT_STANDARDS
        )
        for texts in (standards, _sample(list(times))):
            irt, sd = self._irts(texts, self._predicted(texts))
            if fitted := Gradient.fit(irt, sd, np.array([times[text] for text in texts])):
                return fitted
        return Gradient.assumed(self._settings.run_length_min)

    def run_length_min(self, knowledge: Knowledge) -> float:
        return max([self._settings.run_length_min, *(time for time, _ in knowledge.measured.times.values())])

    def set_times(
        self, options: Sequence[Option], gradient: Gradient, experience: Experience, use_predicted: bool
    ) -> None:
        candidates = [option.candidate for option in options]
        irts, sds = self._irts([each.text for each in candidates], [each.irt for each in candidates])
        end_min = self.run_length_min(experience.knowledge)
        guesses = zip(gradient.curve(irts).tolist(), gradient.doubt_min(irts, sds).tolist(), strict=True)
        for option, irt, guess in zip(options, irts.tolist(), guesses, strict=True):
            option.irt, measured = irt, experience.knowledge.time(option.candidate.text)
            if measured or use_predicted:
                rt_min, doubt_min = measured or guess
                window_min = window_for(doubt_min, self._settings, self._limits)
                if not measured:  # a guess is worth monitoring only within the run
                    window_min = min(window_min, self._limits.rounded_window(end_min))
                    rt_min = max(min(rt_min, end_min - window_min / 2), window_min / 2)
                timing = round(max(rt_min, 0.01), 2), window_min
                for row in experience.listed.get(option.candidate.text, [])[:1]:
                    timing = steadied(timing, (row.rt_min, row.window_min))
                option.rt_min, option.window_min = timing
                option.evidence.append(MEASURED_TIME if measured else PREDICTED_TIME)
