"""A series of MRM injections: cases, controls, pooled standards and blanks, on a column that ages."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np

from mzpilot.domain.assay import Assay
from mzpilot.errors import UserError
from mzpilot.simulation.faults import Fault
from mzpilot.simulation.molecules import Floats
from mzpilot.simulation.run import SimulatedRun
from mzpilot.simulation.seeds import quirks, stream
from mzpilot.simulation.spec import CONTROL, RunSpec, check_range
from mzpilot.simulation.targets import Vial, scheduled_apexes

CASE = "case"
_STABLE_LOG2_SD = 0.08
_FIRST_START = datetime(2020, 1, 1, tzinfo=UTC)  # fixed, so that a seed always gives the same files
_PREPARATION_LOG2_SD = 0.05  # of one protein in one injection
_SENSITIVITY_LOG2_SD = 0.15  # of the instrument between injections: light and heavy alike
_JITTER_MIN = 0.015
_SELECTIVITY_DRIFT = 0.05  # how much a peptide's drift differs from that of its neighbours


@dataclass(frozen=True)
class CohortSpec:
    """Cohorts with one seed share their proteins and panel; another `series` has new subjects and batches."""

    seed: int = 0
    series: int = 1
    n_cases: int = 40
    n_controls: int = 40
    n_proteins: int = 30  # where no assay is given
    panel_size: int = 5
    n_stable: int = 4  # proteins that hardly vary, as normalisers should be
    log2_effect: float = 0.6  # of each panel protein in cases, alternately up and down
    biological_log2_sd: float = 0.5
    loading_log2_sd: float = 0.2  # of a whole sample
    batch_size: int = 24  # subjects
    batch_log2_sd: float = 0.2  # of each protein
    pool_every: int = 8  # subjects; a pool also opens each batch. 0: no pools
    blanks: bool = True  # one closes each batch
    carry_over: float = 0.002
    drift_min: float = 0.8  # by the last injection, in the middle of the gradient
    duration_min: float = 20.0
    faults: tuple[tuple[int, Fault], ...] = ()  # each with the number of its injection, from 1

    def __post_init__(self) -> None:
        for name, lowest, highest in (
            ("n_cases", 1, 5000),
            ("n_controls", 1, 5000),
            ("panel_size", 0, 1000),
            ("n_stable", 0, 1000),
            ("log2_effect", -10, 10),
            ("biological_log2_sd", 0, 3),
            ("loading_log2_sd", 0, 3),
            ("batch_size", 1, 10_000),
            ("batch_log2_sd", 0, 3),
            ("pool_every", 0, 10_000),
            ("carry_over", 0, 0.5),
            ("drift_min", -60, 60),
        ):
            check_range(name, getattr(self, name), lowest, highest)


@dataclass(frozen=True)
class Injection:
    number: int  # from 1, in run order
    kind: Literal["sample", "pool", "blank"]
    batch: int
    subject: int | None = None  # a row of `SimulatedCohort.subject_log2`
    group: str | None = None  # case or control

    @property
    def name(self) -> str:
        return f"{self.number:04d}_{self.group or self.kind}"


def _run_order(spec: CohortSpec, groups: list[str]) -> list[Injection]:
    injections: list[Injection] = []
    for subject, group in enumerate(groups):
        batch, place = divmod(subject, spec.batch_size)
        if spec.pool_every and place % spec.pool_every == 0:
            injections.append(Injection(len(injections) + 1, "pool", batch + 1))
        injections.append(Injection(len(injections) + 1, "sample", batch + 1, subject, group))
        if spec.blanks and (place == spec.batch_size - 1 or subject == len(groups) - 1):
            injections.append(Injection(len(injections) + 1, "blank", batch + 1))
    return injections


class SimulatedCohort:
    """The subjects and their run order. `run` acquires one injection with the assay that is loaded."""

    def __init__(self, spec: CohortSpec, assay: Assay = ()) -> None:
        self.spec = spec
        self._run_spec = RunSpec(
            spec.seed, "mrm", duration_min=spec.duration_min, n_proteins=spec.n_proteins, biological_cv=0
        )
        typical = SimulatedRun(self._run_spec, assay=assay)
        self.assay, self.proteome, self.proteins = (
            typical.assay,
            typical.proteome,
            typical.protein_truth.names,
        )
        count = len(self.proteins)
        if spec.panel_size + spec.n_stable > count:
            raise UserError(
                f"A panel of {spec.panel_size} and {spec.n_stable} stable proteins need more than the "
                f"{count} that there are. Ask for fewer, or for more proteins."
            )
        rank = stream(spec.seed, "panel").permutation(count)
        self.log2_effect = np.where(rank < spec.panel_size, spec.log2_effect * (-1.0) ** rank, 0.0)
        self.in_panel, self.is_stable = rank < spec.panel_size, rank >= count - spec.n_stable

        rng = stream(spec.seed, "subjects", spec.series)
        groups = rng.permutation([CASE] * spec.n_cases + [CONTROL] * spec.n_controls)
        scatter = np.where(self.is_stable, _STABLE_LOG2_SD, spec.biological_log2_sd)
        self.subject_log2 = (
            np.log2(typical.protein_truth.amounts[:, 0])
            + np.outer(groups == CASE, self.log2_effect)
            + scatter * rng.standard_normal((len(groups), count))
        )
        self.injections = _run_order(spec, groups.tolist())
        self.batch_log2 = rng.normal(0, spec.batch_log2_sd, (self.injections[-1].batch, count))
        self._apex_min = scheduled_apexes(self.assay, spec.duration_min)
        for number, _ in spec.faults:
            check_range("The injection of a fault", number, 1, len(self.injections))
            self.run(self.injections[number - 1])

    def log2_amounts(self, injection: Injection) -> Floats:
        """What a subject or the pool really holds, before loading and batch effects."""
        if injection.subject is not None:
            return self.subject_log2[injection.subject]
        pool = np.log2(np.mean(2**self.subject_log2, axis=0))
        return pool if injection.kind == "pool" else np.full(len(pool), -np.inf)

    def prepared_amounts(self, injection: Injection) -> Floats:
        """What goes into the vial: the real amounts with their errors of loading, batch and preparation."""
        rng = stream(self.spec.seed, "preparation", self.spec.series, injection.number)
        log2_error = rng.normal(0, _PREPARATION_LOG2_SD, len(self.proteins))
        if injection.kind == "sample":
            log2_error += rng.normal(0, self.spec.loading_log2_sd)
        return 2 ** (self.log2_amounts(injection) + self.batch_log2[injection.batch - 1] + log2_error)

    def drift_min(self, injection: Injection) -> float:
        """How much later than on a fresh column the middle of the gradient elutes."""
        jitter = stream(self.spec.seed, "jitter", self.spec.series, injection.number).normal(0, _JITTER_MIN)
        return self.spec.drift_min * (injection.number - 1) / (len(self.injections) - 1) + jitter

    def started(self, injection: Injection) -> datetime:
        """The injections follow one another without a pause, and each series has a year to itself."""
        minutes = (injection.number - 1) * self.spec.duration_min
        return _FIRST_START + timedelta(days=365 * (self.spec.series % 1000), seconds=round(60 * minutes))

    def vial(self, injection: Injection) -> Vial:
        amounts, standards = self.prepared_amounts(injection), float(injection.kind != "blank")
        if injection.number > 1:
            before = self.injections[injection.number - 2]
            amounts = amounts + self.spec.carry_over * self.prepared_amounts(before)
            standards += self.spec.carry_over * (before.kind != "blank")
        fresh_min = np.array(list(self._apex_min.values()))
        reach = (
            0.5 + fresh_min / self.spec.duration_min + _SELECTIVITY_DRIFT * quirks(self._apex_min, "drift")
        )
        apex_min = fresh_min + reach * self.drift_min(injection)
        return Vial(
            dict(zip(self.proteins, amounts.tolist(), strict=True)),
            standards,
            dict(zip(self._apex_min, apex_min.tolist(), strict=True)),
        )

    def run(self, injection: Injection, assay: Assay = ()) -> SimulatedRun:
        """One injection. The peptides elute where the column puts them, wherever `assay` looks for them."""
        rng = stream(self.spec.seed, "sensitivity", self.spec.series, injection.number)
        spec = replace(
            self._run_spec,
            plex=self.spec.series,
            injection=injection.number,
            load=2 ** rng.normal(0, _SENSITIVITY_LOG2_SD),
            faults=tuple(fault for number, fault in self.spec.faults if number == injection.number),
        )
        return SimulatedRun(spec, self.proteome, assay=assay or self.assay, vial=self.vial(injection))
