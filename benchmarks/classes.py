"""Protein class from fragment masses: the paper's method, the shipped models, flawed peak lists and speed.

A shipped model holds one network for each fold, so each protein is scored by one that never saw it.
"""

import functools
import os

import numpy as np
from figures import DATA, HUMAN_FASTA, figure, run_parts, seconds_of
from sklearn.metrics import roc_auc_score

from mzpilot.chemistry.proteases import RULES, digest
from mzpilot.domain.class_tasks import TASKS
from mzpilot.formats.fasta import read_fasta
from mzpilot.models.classes.calls import MIN_MASSES, MIN_PROBABILITY_ALONE
from mzpilot.models.classes.digests import CARBAMIDOMETHYL, Flaws, MassLists, select
from mzpilot.models.classes.examples import simulated_digests
from mzpilot.models.classes.features import STANDARD_PROTEASES
from mzpilot.models.classes.model import ClassModel, equation_name
from mzpilot.models.classes.paper import k_statistics
from mzpilot.models.classes.scoring import Answers
from mzpilot.models.classes.training import FoldNetworks, fit_paper, fit_robust, training_folds
from mzpilot.models.training.export import network_layers
from mzpilot.workflows.training.class_data import public_set, read_labelled
from mzpilot.workflows.training.public_data import RESPONSE_SETS, PublicData

# K alone, alpha against beta: the reference that comes with the data, and the paper's on its own data.
K_ALONE = {
    "AFILMV": (0.895, "0.935"),
    "FL": (0.837, "0.93"),
    "AFYWLIV": (0.846, "0.90"),
    "DE": (0.416, "well below 0.5"),
    "DEK": (0.298, "well below 0.5"),
    "DK": (0.481, "well below 0.5"),
}
# The paper's rule, if it names one; the reference for one rule and for four; and the paper's own figures.
REFERENCE = {
    "tm_alpha_beta": ("AFILMV", 0.891, 0.873, "AUC 0.935; four rules 0.983"),
    "tm_single_multi": ("FLMWY", 0.842, 0.888, "nearly 75%; four about 80%"),
    "transmembrane_soluble": ("DEK", 0.781, 0.906, ""),
    "membrane_soluble": ("DEK", 0.716, 0.801, "76.5%; four nearly 80%"),
    "cytosol_nucleus": ("AFYWLIV", 0.642, 0.657, "70%"),
    "disorder_proteins": ("", 0.784, 0.860, "65-70%; three or four about 75%"),
    "disorder_regions": ("", 0.843, 0.842, ""),
    "phylum_virulence": ("", 0.649, 0.762, "AUC 0.673; four 0.873"),
    "function_virulence": ("", "46.9%", "59.8%", "53%, for other groups"),
    "scop_class_25pdb": ("", "31.2%", "34.9%", "about 40% with ten rules"),
    "scop_class_scop40": ("", "31.8%", "39.0%", ""),
}
TARGETS = {"alpha-beta": 0.985, "transmembrane": 0.95, "multi-pass": 0.93, "disorder": 0.92, "membrane": 0.85}
# Boosted trees and logistic regression on 25 features of each of the same four digests.
BASELINES = dict(zip(TASKS, (0.983, 0.946, 0.840, 0.922, 0.917, 0.714, 0.819, "44.9%", "55.7%"), strict=True))
UNSEEN_FOLDS = (3, 4)  # features and settings were chosen on the others
TYPICAL = Flaws(
    missing=0.3,
    foreign=0.2,
    missed_cleavages=1,
    partial_share=0.3,
    error_ppm=5,
    fading_da=2500,
    alkylated=True,
)
CURVES = {
    "distinct masses of 500-4,000 Da": Flaws(),
    **{f"{share:.0%} missing": Flaws(missing=share) for share in (0.1, 0.3, 0.5, 0.7)},
    **{f"{share:.0%} foreign": Flaws(foreign=share) for share in (0.1, 0.2, 0.4)},
    **{f"up to {count} missed": Flaws(missed_cleavages=count) for count in range(1, 6)},
    **{f"{ppm} ppm error": Flaws(error_ppm=ppm) for ppm in (5, 20, 50)},
    "heavy and hydrophobic lost": Flaws(fading_da=2500),
    "typical": TYPICAL,
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def both(answers):
    auc, balanced = answers.accuracy()
    return f"{auc:.3f} / {balanced:.1%}"


@functools.cache
def labelled(task):
    return public_set(DATA, task)


def networks(task):
    return FoldNetworks(network_layers(ClassModel.shipped(task).file), training_folds(labelled(task)))


def held_out(task, flaws, proteases=STANDARD_PROTEASES, seed=1):
    data = labelled(task).held_out()
    digests = simulated_digests(data.proteins, proteases, flaws, seed)
    return Answers(networks(task).probabilities(digests, flaws is None, data.fold), data.label)


def interval(answers):
    rng, is_first = np.random.default_rng(0), answers.label == 0
    draws = rng.integers(len(is_first), size=(200, len(is_first)))
    aucs = [roc_auc_score(is_first[rows], answers.probabilities[rows, 0]) for rows in draws]
    return "{:.3f}-{:.3f}".format(*np.percentile(aucs, [2.5, 97.5]))


def paper(folder):
    data = labelled("alpha-beta")
    for rule, (reference, published) in K_ALONE.items():
        (lists,) = simulated_digests(data.proteins, [RULES[rule]], None).values()
        auc = roc_auc_score(data.label == 0, k_statistics(lists))
        figure(
            f"K alone, {rule}", reference, f"{auc:.3f}", f"paper: {published}", abs(auc - reference) < 0.002
        )
    row("Set", "One rule", "Reference", "Stepwise", "Rules", "Nagelkerke R2", "Reference, four", "The paper")
    for name, (rule, one, four, published) in REFERENCE.items():
        model, answers = fit_paper(read_labelled(DATA / "protein-classes" / f"{name}.tsv.gz", name))
        rule = rule or equation_name(next(each for each in model.equations if len(each) == 1))
        best = model.condition(model.best_proteases, True)
        single, r2 = answers[f"complete digests, {rule}"], model.card.scores[f"{best}: Nagelkerke R2"]
        rules = equation_name(model.best_proteases)
        row(name, f"{rule} {both(single)}", one, both(answers[best]), rules, f"{r2:.2f}", four, published)


def targets(folder):
    cases = [(task, "complete digests", None, target, BASELINES[task]) for task, target in TARGETS.items()]
    for task, kind, flaws, target, peer in [*cases, ("alpha-beta", "500-4,000 Da", Flaws(), 0.94, 0.924)]:
        answers, fold = held_out(task, flaws), labelled(task).held_out().fold
        auc, unseen = answers.accuracy().auc, np.isin(fold, UNSEEN_FOLDS)
        measured = f"{auc:.3f} ({interval(answers)})"
        if unseen.any():
            part = Answers(answers.probabilities[unseen], answers.label[unseen])
            measured += f"; {part.accuracy().auc:.3f} on folds 3-4"
        figure(f"AUC, {task}, {kind}", target, measured, f"baseline {peer}", auc >= target)
    alone, _ = fit_robust(labelled("membrane"))
    figure(
        "AUC, membrane, without the related set", "", f"{alone.accuracy(STANDARD_PROTEASES, True).auc:.3f}"
    )


def tasks(folder):
    row(
        "Task",
        "Complete",
        "Baseline",
        "500-4,000 Da",
        "Typical",
        "Typical, trypsin alone",
        "Calibration error",
    )
    for task in TASKS:
        complete, window, typical = (held_out(task, flaws) for flaws in (None, Flaws(), TYPICAL))
        errors = f"{complete.calibration_error():.3f}, {typical.calibration_error():.3f}"
        alone = held_out(task, TYPICAL, ["trypsin"])
        row(task, both(complete), BASELINES[task], both(window), both(typical), both(alone), errors)


def curves(folder):
    row("Peak lists", *TARGETS, "alpha-beta, the paper's K for thermolysin")
    data = labelled("alpha-beta")
    for name, flaws in CURVES.items():
        (lists,) = simulated_digests(data.proteins, ["thermolysin"], flaws).values()
        k_auc = roc_auc_score(data.label == 0, np.nan_to_num(k_statistics(lists)))
        row(name, *(f"{held_out(task, flaws).accuracy().auc:.3f}" for task in TARGETS), f"{k_auc:.3f}")


def identified_masses(proteins):
    """Each protein's tryptic peptides that real LC-MS runs of lysates identified, as a list of masses."""
    public = PublicData(DATA)
    tables = [public.table("peptides/response", name).table for name in RESPONSE_SETS]
    seen = {sequence for table in tables for sequence in table["peptide"]}
    found = digest(proteins.residues, proteins.offsets, missed_cleavages=2, min_length=6)
    sequences = found.sequences(proteins.residues)
    mass = found.mass + CARBAMIDOMETHYL * np.array([sequence.count("C") for sequence in sequences])
    is_seen = np.array([sequence in seen for sequence in sequences])
    return MassLists.gather(found.protein[is_seen], mass[is_seen], len(proteins)).as_peaks()


def real(folder):
    row(
        "Task",
        "Proteins",
        "Identified peptides",
        "Right, of those sure enough to call",
        "Stated",
        "Calibration error",
    )
    for task in ("transmembrane", "membrane"):
        data = labelled(task).held_out()
        lists = identified_masses(data.proteins)
        rows = lists.counts >= MIN_MASSES
        answers = Answers(
            networks(task).probabilities({"trypsin": lists}, False, data.fold)[rows], data.label[rows]
        )
        is_sure = answers.probabilities.max(axis=1) >= MIN_PROBABILITY_ALONE
        is_right = answers.probabilities.argmax(axis=1) == answers.label
        right = ", ".join(
            f"{is_right[own].sum()} of {own.sum()}"
            for own in (is_sure & (answers.label == at) for at in (0, 1))
        )
        stated = "{:.3f} / {:.1%}".format(*ClassModel.shipped(task).accuracy(["trypsin"], False))
        counts = " and ".join(map(str, np.bincount(answers.label)))
        row(task, counts, both(answers), right, stated, f"{answers.calibration_error():.3f}")


def speed(folder):
    def timed(name, *arguments, limit_s=None):
        before = sum(os.times()[2:4])
        wall_s = seconds_of("classify", *arguments, "-o", folder / "classes.tsv")
        cpu_s = sum(os.times()[2:4]) - before
        target = f"under {limit_s} s" if limit_s else ""
        figure(name, target, f"{wall_s:.1f} s ({cpu_s:.1f} s of CPU)", "", wall_s < (limit_s or np.inf))

    one = select(read_fasta(HUMAN_FASTA), np.array([0]))
    np.savetxt(folder / "list.txt", simulated_digests(one, ["trypsin"], TYPICAL)["trypsin"].mass)
    seconds_of("classify", "--masses", f"trypsin={folder / 'list.txt'}", "-o", folder / "warm.tsv")
    timed("One peak list", "--masses", f"trypsin={folder / 'list.txt'}")
    timed("The albumin run", "--masses", f"trypsin={DATA / 'runs/dda/bsa1_orbitrap_xl.mzML.gz'}")
    timed("The human proteome, one task", "--fasta", HUMAN_FASTA, "--task", "transmembrane", limit_s=15)
    timed("The human proteome, the whole chain", "--fasta", HUMAN_FASTA, limit_s=15)


if __name__ == "__main__":
    run_parts(paper, targets, tasks, curves, real, speed)
