"""The figures of docs/benchmarks/panels.md: python benchmarks/panels.py [PART ...]

`cluster` needs Dask. `colorectal` is the only part that opens the validation cohort.
"""

import time
from dataclasses import replace

import numpy as np
from figures import DATA, Cost, command, figure, run_parts, seconds_of, write_cohort
from scipy.special import expit

from mzpilot.domain.cohort import Cohort, Sample
from mzpilot.formats.cohort import read_cohort
from mzpilot.models.panel.discovery import discover
from mzpilot.models.panel.logistic import CrossValidator
from mzpilot.models.panel.metrics import auc, predictive_values
from mzpilot.models.panel.nested import cross_validate
from mzpilot.models.panel.options import Choices, Options
from mzpilot.models.panel.preparation import prepare
from mzpilot.models.panel.search import Runner, draw_panels, search_panels
from mzpilot.models.panel.study import study_of
from mzpilot.models.panel.validation import validate

COHORTS = DATA / "cohorts"
# The case label, and the data's own baselines: the best single protein, L1 and a random forest.
BASELINES = {
    "colorectal_discovery": ("cancer", "0.553 / 0.697 / 0.663"),
    "ovarian_2019": ("cancer", "0.749 / 0.813 / 0.829"),
    "ovarian_2012": ("cancer", "0.800 / 0.865 / 0.816"),
    "covid_plasma": ("covid", "0.815 / 0.927 / 0.931"),
    "alzheimer_csf": ("ad", "0.866 / 0.918 / 0.858"),
}
# Prevalence, sensitivity, specificity, NPV and PPV, in percent.
TABLE_4 = [
    *[(15, 82, 66, 95, 30), (20, 90, 49, 95, 31), (25, 93, 45, 95, 36)],
    *[(15, 71, 44, 90, 18), (20, 83, 29, 87, 23), (25, 90, 27, 89, 29)],
    *[(15, 79, 56, 94, 24), (20, 89, 33, 93, 25), (25, 100, 28, 100, 32)],
]
PLANTED = [f"P{at}" for at in range(6)]


def paper_sized(samples=143):
    """125 correlated proteins, of which the first six differ between the classes by 0.9 SD."""
    rng = np.random.default_rng(0)
    is_case = np.arange(samples) % 2 == 0
    values = rng.normal(size=(samples, 125)) + rng.normal(size=(samples, 5)) @ rng.normal(0, 0.25, (5, 125))
    values[:, :6] += np.outer(is_case, [1, -1] * 3) * 0.9 * values[:, :6].std(axis=0)
    rows = [Sample(f"S{at}", "cancer" if case else "benign") for at, case in enumerate(is_case)]
    return Cohort.of_proteins(rows, [f"P{at}" for at in range(125)], 20 + values / 2)


def real(name):
    return read_cohort(COHORTS / f"{name}.proteins.csv.gz")


def prepared(cohort, case):
    study = study_of(cohort, Choices(case=case))
    return prepare(study.levels, study.pools, study.outcomes).standardised(study.levels), study.outcomes


def full_search(folder):
    from sklearn.linear_model import LogisticRegression

    cohort, table, panel = paper_sized(), folder / "cohort.tsv", folder / "panel.onnx"
    write_cohort(cohort, table)
    flags = "--case", "cancer", "--normaliser", "none", "--folds", 0, "--jobs", 2
    cost = Cost.of(command("panel", "discover", table, *flags, "-o", panel))
    wall_s, cpu_s, peak_mb = cost.wall_s, cost.cpu_s, cost.gigabytes * 1000
    name = "The paper's search, 10^8 fits, whole command"
    figure(name, "under 300 s", f"{wall_s:.0f} s ({cpu_s:.0f} s of CPU)", is_met=wall_s < 300)
    figure("Its peak memory", "under 1,000 MB", f"{peak_mb:.0f} MB", is_met=peak_mb < 1000)

    values, outcomes = prepared(cohort, "cancer")
    panels, started_s = draw_panels(1000, 10, values.shape[1], np.random.default_rng(0)), time.process_time()
    for columns in panels:
        LogisticRegression(C=1e6, solver="liblinear").fit(values[:114, columns], outcomes.is_case[:114])
    peer_us, own_us = (time.process_time() - started_s) * 1e3, cpu_s / 100
    measured = f"{own_us:.2f} us, {peer_us / own_us:,.0f} times"
    figure("CPU a fit", "300 times scikit-learn", measured, f"{peer_us:,.0f} us", peer_us > 300 * own_us)

    rows = [line.split("\t") for line in panel.with_name("panel.proteins.tsv").read_text().splitlines()]
    kept = {row[0] for row in rows if row[rows[0].index("in_cooperative")] == "true"}
    measured = f"{len(kept & set(PLANTED))} of 6, in a panel of {len(kept)}"
    figure("A planted panel", "recovered", measured, is_met=kept >= set(PLANTED))
    score_s = seconds_of("panel", "score", panel, table, "-o", folder / "scores.tsv")
    print(
        f"panel score {score_s:.1f} s, panel validate {seconds_of('panel', 'validate', panel, table):.1f} s"
    )


def scaling(folder):
    for samples in (143, 1430):
        values, outcomes = prepared(paper_sized(samples), "cancer")
        started_s = time.process_time()
        search_panels(values, outcomes, Options(panels=2048), Runner())
        print(f"{samples} samples: {(time.process_time() - started_s) / 2048 * 1e4:.2f} us a fit")


def exact_fits(values, is_case, is_held, ridge):
    """Newton's method in double precision from zero, halving any step that raises the loss."""
    design = np.column_stack([np.ones(len(values)), values])
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    penalty, fits = np.append(0, np.full(values.shape[1], ridge)), np.zeros((len(is_held), design.shape[1]))

    def loss(fits):
        return (np.logaddexp(0, fits @ design.T * (1 - 2 * is_case)) * ~is_held).sum(
            1
        ) + fits**2 @ penalty / 2

    while True:
        p = expit(fits @ design.T)
        hessians = (p * (1 - p) * ~is_held @ products).reshape(len(fits), *[len(penalty)] * 2) + np.diag(
            penalty
        )
        steps = np.linalg.solve(hessians, ((is_case - p) * ~is_held @ design - penalty * fits)[..., None])[
            ..., 0
        ]
        if np.abs(steps).max() < 1e-6:
            return fits + steps
        while (is_worse := loss(fits + steps) > loss(fits) + 1e-9).any():
            steps[is_worse] /= 2
        fits += steps


def exactness(folder):
    options = Options(panels=400, top=40)
    cohorts = {"simulated": (paper_sized(), "cancer")} | {
        n: (real(n), case) for n, (case, _) in BASELINES.items()
    }
    for name, (cohort, case) in cohorts.items():
        values, outcomes = prepared(cohort, case)
        # The splits and panels that the search draws with seed 0.
        is_held, is_case = outcomes.monte_carlo(100, np.random.default_rng([0, 0, 1])), outcomes.is_case
        panels = draw_panels(options.panels, 10, values.shape[1], np.random.default_rng([0, 0, 2, 0]))
        errors = []
        for ridge, some in ((0.001, panels[:32]), (1.0, panels)):
            exact = np.array([exact_fits(values[:, columns], is_case, is_held, ridge) for columns in some])
            own = CrossValidator.of(values, is_case, is_held, ridge).score(some, keep_fits=True)
            errors.append(np.abs(own.coefficients - exact).max())
        areas = [
            np.mean(
                [
                    auc(values[held][:, columns] @ fit[1:], is_case[held], 0.9)
                    for fit, held in zip(fits, is_held, strict=True)
                ]
            )
            for columns, fits in zip(panels, exact, strict=True)
        ]
        wanted = set(map(tuple, panels[np.argsort(areas)[-options.top :]]))
        same = len(wanted & set(map(tuple, search_panels(values, outcomes, options, Runner()).panels)))
        measured = f"{errors[1]:.4f} ({errors[0]:.4f} with no ridge); {same} of {options.top}"
        is_met = max(errors) < 0.01 and same == options.top
        figure(f"Coefficient error; top panels: {name}", "0.01; the same", measured, is_met=is_met)


def cluster(folder):
    from distributed import LocalCluster

    write_cohort(paper_sized(), folder / "cohort.tsv")
    flags = folder / "cohort.tsv", "--case", "cancer", "--panels", 20_000, "--folds", 0
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        places = {"one": ("--jobs", 1), "two": ("--jobs", 2), "dask": ("--dask", local.scheduler_address)}
        for name, place in places.items():
            seconds_of("panel", "discover", *flags, *place, "-o", folder / f"{name}.onnx")
        tasks = sum(local.get_client().run(lambda dask_worker: dask_worker.state.executed_count).values())
    is_same = len({(folder / f"{name}.onnx").read_bytes() for name in places}) == 1
    measured = f"{'the same bytes' if is_same else 'different'}; the cluster ran {tasks} tasks"
    figure(
        "The panel on one core, two, and a local Dask cluster",
        "the same",
        measured,
        is_met=is_same and tasks > 0,
    )


def known_answers(folder):
    worst = max(
        np.abs(100 * predictive_values(row[1] / 100, row[2] / 100, row[0] / 100) - row[3:]).max()
        for row in TABLE_4
    )
    figure("Table 4's 18 predictive values", "follow", f"within {worst:.2f} points", is_met=worst < 1)
    cohort, aucs = real("colorectal_discovery"), []
    for seed in range(10):
        labels = np.random.default_rng(seed).permutation([sample.label for sample in cohort.samples]).tolist()
        samples = tuple(
            replace(sample, label=label) for sample, label in zip(cohort.samples, labels, strict=True)
        )
        options = Options(panels=5000, stability_splits=500, repeats=1, seed=seed)
        scores = discover(
            replace(cohort, samples=samples), Choices(case="cancer"), options
        ).panel.file.card.scores
        aucs.append((scores["nested AUC"], scores["apparent AUC"]))
    (mean, apparent), sd = np.mean(aucs, axis=0), np.std(aucs, axis=0, ddof=1)[0]
    measured = f"{mean:.3f} (SD {sd:.3f} over 10); on its own samples {apparent:.3f}"
    figure("Nested AUC with shuffled labels", "about 0.5", measured, is_met=abs(mean - 0.5) < 0.05)


def show_nested(name, results, baselines):
    cells = [
        f"{each.auc()}, {np.mean([len(f.proteins) for f in each.folds]):.0f}" for each in results.values()
    ]
    print(f"| {name} | {' | '.join(cells)} | {baselines} |", flush=True)


def nested(folder):
    jobs = {name: (real(name), *facts) for name, facts in BASELINES.items()}
    ovarian = jobs["ovarian_2019"][0]
    one_batch = tuple(each if each.batch == "data2" else replace(each, label="") for each in ovarian.samples)
    jobs["ovarian_2019, batch data2"] = replace(ovarian, samples=one_batch), "cancer", "0.653 / 0.779 / 0.763"
    jobs["rat_heart_failure"] = read_cohort(COHORTS / "rat_heart_failure.transitions.csv.gz"), "diseased", ""
    for name, (cohort, case, baselines) in jobs.items():
        show_nested(
            name,
            cross_validate(study_of(cohort, Choices(case=case)), Options(), Runner(1, folder)),
            baselines,
        )


def colorectal(folder):
    training, choices, runner = real("colorectal_discovery"), Choices(case="cancer"), Runner(1, folder)
    panel = discover(training, choices, Options(), runner).panel
    rival = discover(training, choices, Options(lock="l1", size=len(panel.proteins)), runner).panel
    cohort = real("colorectal_validation")
    for calibration in ("pools", "medians"):
        ours, theirs = (validate(each, cohort, calibration=calibration) for each in (panel, rival))
        for tried in (ours, theirs):
            print(f"{tried.panel.file.card.method}: {tried.panel.proteins} over {tried.panel.normalisers}")
            print(f"  {tried.scoring.calibration} Cut at {tried.panel.definition.reference_value:.3f}.")
            print(
                f"  No calls: {(~tried.is_called).sum()} of {len(tried.calls)}. "
                f"AUC of all {tried.auc_with_no_calls()}"
            )
            print("  " + "; ".join(f"{name} {each}" for name, each in tried.performance.figures().items()))
            print(f"  {tried.warnings}")
        for with_no_calls in (False, True):
            print(
                "Lead over L1: {} on {} samples".format(*ours.lead_over(theirs, with_no_calls=with_no_calls))
            )
    results = cross_validate(study_of(cohort, choices), Options(), runner)
    show_nested("colorectal_validation, on its own", results, "0.830 / 0.897 / 0.881")


if __name__ == "__main__":
    run_parts(full_search, scaling, exactness, cluster, known_answers, nested, colorectal)
