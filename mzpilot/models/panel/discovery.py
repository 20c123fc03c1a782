"""The whole of a panel discovery: from a cohort to a locked panel and an honest estimate of its worth."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from mzpilot.callbacks import Note, Progress, no_note, no_progress
from mzpilot.domain.cohort import Cohort
from mzpilot.models.card import Source
from mzpilot.models.panel import metrics
from mzpilot.models.panel.cautions import cautions
from mzpilot.models.panel.definition import Definition, Input, Marker, Normaliser
from mzpilot.models.panel.graph import lock
from mzpilot.models.panel.levels import Floats, median, pool_level
from mzpilot.models.panel.locked import LockedPanel
from mzpilot.models.panel.logistic import fit
from mzpilot.models.panel.nested import Nested, cross_validate, learn, outer_folds
from mzpilot.models.panel.options import METHOD_NAMES, Choices, Method, Options
from mzpilot.models.panel.preparation import Preparation
from mzpilot.models.panel.search import Runner
from mzpilot.models.panel.selection import Selection
from mzpilot.models.panel.splits import Outcomes
from mzpilot.models.panel.study import Study, fingerprint, study_of

_MISSING_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Discovery:
    study: Study
    options: Options
    preparation: Preparation
    selections: dict[Method, Selection]
    nested: dict[Method, Nested]  # empty if it was skipped
    method: Method  # of the locked panel
    panel: LockedPanel
    logits: Floats  # the locked panel's, on its own training samples
    expected: metrics.Performance | None  # on the held-out folds, at the reference value
    warnings: tuple[str, ...]

    @property
    def candidates(self) -> list[str]:
        return [self.study.recipes[at].protein for at in self.preparation.candidates]

    def apparent(self) -> metrics.Performance:
        """How the panel does on the samples that chose it, which flatters it."""
        called = metrics.probability(self.logits) > self.panel.definition.reference_value
        return metrics.performance(self.logits, called, self.study.outcomes, self.options.prevalence)


def _per_log2(weights: Floats, means: Floats, sds: Floats) -> Floats:
    """Weights of standardised columns, the intercept first, as weights of log2 levels."""
    slopes = weights[..., 1:] / sds
    return np.concatenate([(weights[..., 0] - slopes @ means)[..., None], slopes], axis=-1)


def _intervals(values: Floats, outcomes: Outcomes, options: Options, means: Floats, sds: Floats) -> Floats:
    resamples = outcomes.bootstrap(metrics.RESAMPLES, np.random.default_rng([options.seed, 0, 6]))
    all_but_one = outcomes.subjects != np.arange(outcomes.subject_count)[:, None]
    fits = (fit(values, outcomes.is_case, options.ridge, times) for times in (None, resamples, all_but_one))
    return metrics.bca_intervals(*(_per_log2(each, means, sds) for each in fits))


def _likelihood_ratio_p(values: Floats, outcomes: Outcomes, ridge: float) -> Floats:
    from scipy.special import chdtrc

    def deviance(columns: Floats) -> float:
        weights = fit(columns, outcomes.is_case, ridge)
        logits = (weights[0] + columns @ weights[1:]) * np.where(outcomes.is_case, -1, 1)
        return 2 * np.logaddexp(0, logits).sum() + ridge * weights[1:] @ weights[1:]

    gains = np.array([deviance(np.delete(values, at, axis=1)) for at in range(values.shape[1])]) - deviance(
        values
    )
    # Replicates add rows but not subjects.
    return chdtrc(1, np.maximum(gains, 0) * sum(outcomes.subjects_by_class()) / len(outcomes))


def _inputs(study: Study, columns: Sequence[int]) -> list[Input]:
    levels, pools = study.levels[:, columns], pool_level(study.pools[:, columns])
    facts = zip(
        columns, median(levels).tolist(), np.nanstd(levels, axis=0).tolist(), pools.tolist(), strict=True
    )
    return [
        Input(study.recipes[at], centre, sd, None if np.isnan(pool) else pool)
        for at, centre, sd, pool in facts
    ]


def _definition(
    study: Study, preparation: Preparation, selection: Selection, options: Options, reference: float
) -> Definition:
    chosen = selection.columns
    columns, means, sds = preparation.candidates[chosen], preparation.means[chosen], preparation.sds[chosen]
    intercept, *coefficients = _per_log2(selection.weights, means, sds).tolist()
    intervals: list[tuple[float, float] | None] = [None] * (len(chosen) + 1)
    p_values: list[float | None] = [None] * len(chosen)
    if selection.steps:  # neither is valid for L1's shrunken coefficients
        values = preparation.standardised(study.levels)[:, chosen]
        intervals = list(map(tuple, _intervals(values, study.outcomes, options, means, sds).tolist()))
        p_values = _likelihood_ratio_p(values, study.outcomes, options.ridge).tolist()
    fills = preparation.fills[chosen].tolist()
    normalisers = _inputs(study, preparation.normalisers.tolist())
    usually_missing = np.quantile(np.isnan(study.levels[:, columns]).sum(axis=1), 0.95)
    seen = zip(study.samples, study.measured[:, columns], strict=True)
    return Definition(
        markers=tuple(
            map(Marker, _inputs(study, columns.tolist()), coefficients, fills, intervals[1:], p_values)
        ),
        normalisers=tuple(map(Normaliser, normalisers, preparation.normaliser_levels.tolist())),
        intercept=intercept,
        intercept_interval=intervals[0],
        reference_value=reference,
        prevalence=options.prevalence,
        case=study.case,
        control=study.control,
        max_missing=int(max(_MISSING_SHARE * len(chosen), min(usually_missing, len(chosen) / 2))),
        pool_names=study.pool_names,
        discovery_samples=tuple(sorted(fingerprint(sample.name, levels) for sample, levels in seen)),
    )


def _reference(
    logits: Floats, outcomes: Outcomes, nested: Nested | None, options: Options
) -> tuple[float, bool, metrics.Performance | None]:
    """The reference value, whether it gives the wanted NPV, and how it does on the held-out folds.

    The folds' models differ in scale, so the cut is chosen as a quantile of a model's training scores.
    """
    wanted = options.npv, options.prevalence
    if not nested:
        return *metrics.reference_value(metrics.probability(logits), outcomes.is_case, *wanted), None
    rows, quantiles = nested.pooled()
    held = Outcomes(outcomes.is_case[rows], outcomes.subjects[rows])
    cut, is_reached = metrics.reference_value(quantiles, held.is_case, *wanted)
    expected = metrics.performance(quantiles, quantiles > cut, held, options.prevalence)
    expected = replace(expected, auc=nested.auc())
    return float(metrics.probability(np.quantile(logits, [cut]))[0]), is_reached, expected


def _counting(runner: Runner, total: int, on_progress: Progress) -> Runner:
    done = 0

    def advance(panels: int) -> None:
        nonlocal done
        done += panels
        on_progress(done, total)

    return replace(runner, advance=advance)


def discover(
    cohort: Cohort,
    choices: Choices,
    options: Options | None = None,
    runner: Runner | None = None,
    sources: Sequence[Source] = (),
    on_progress: Progress = no_progress,
    on_note: Note = no_note,
) -> Discovery:
    """Find a panel by cooperative search and by L1, cross-validate both procedures, and lock one panel."""
    study, options = study_of(cohort, choices), options or Options()
    for note in study.notes:
        on_note(note)
    total = options.panels + len(outer_folds(study.outcomes, options)) * options.nested().panels
    runner = _counting(runner or Runner(), total, on_progress)
    preparation, selections = learn(study, np.ones(len(study.outcomes), bool), options, runner)
    nested = cross_validate(study, options, runner)
    nested_aucs = {method: float(np.nanmean(each.fold_aucs())) for method, each in nested.items()}
    method = max(nested_aucs, key=nested_aucs.__getitem__) if options.lock == "best" else options.lock

    selection = selections[method]
    logits = selection.logits(preparation.standardised(study.levels))
    reference, is_reached, expected = _reference(logits, study.outcomes, nested.get(method), options)
    warnings = cautions(study, options, selection, logits, nested.get(method), expected, is_reached)
    scores = {f"nested AUC, {METHOD_NAMES[each]}": value for each, value in nested_aucs.items()}
    scores |= {
        f"nested {name}": each.value for name, each in (expected.figures() if expected else {}).items()
    }
    scores["apparent AUC"] = float(metrics.auc(logits, study.outcomes.is_case))
    settings = {
        name: value for name, value in asdict(options).items() if value is not None and name != "seed"
    }
    settings |= dict(zip(("cases", "controls"), study.outcomes.subjects_by_class(), strict=True))
    settings |= {"notes": " ".join(study.notes), "warnings": " ".join(warnings)}
    definition = _definition(study, preparation, selection, options, reference)
    panel = lock(definition, METHOD_NAMES[method], sources, options.seed, settings, scores)
    return Discovery(
        study, options, preparation, selections, nested, method, panel, logits, expected, warnings
    )
