"""A cohort as discovery sees it: the cases and controls, the candidate proteins, and what was left out."""

import difflib
import fnmatch
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mzpilot.domain.cohort import Cohort, Sample
from mzpilot.errors import UserError
from mzpilot.models.panel.levels import Floats, Recipe, calibrate, learn_recipes, measure, pool_level
from mzpilot.models.panel.options import Choices
from mzpilot.models.panel.splits import Mask, Outcomes

MIN_SUBJECTS = 5
_FLAGGED_SHARE = 0.1
_ADDED = re.compile(r"bovine|_bovin\b|(?<![a-z])irt(?![a-z])|biognosys|\bprtc\b|^(con|rev)__", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Study:
    samples: tuple[Sample, ...]
    outcomes: Outcomes
    case: str
    control: str
    recipes: tuple[Recipe, ...]
    levels: Floats  # log2, by sample and recipe, with batches aligned by their pools
    measured: Floats  # the same before that alignment
    pools: Floats
    pool_names: tuple[str, ...]
    normalisers: tuple[int, ...] | None  # None: to be chosen
    notes: tuple[str, ...]


def fingerprint(name: str, levels: Floats) -> str:
    """Knows an injection again by its name and levels, and reveals neither."""
    return hashlib.sha256(f"{name}{np.round(levels, 2).tolist()}".encode()).hexdigest()[:10]


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def sides(samples: Sequence[Sample], case: str, controls: Sequence[str] = ()) -> tuple[Mask, Mask, str, str]:
    """Which samples are cases and which controls, and the two labels as the table spells them."""
    found = {each.label.casefold(): each.label for each in samples if each.type == "sample" and each.label}
    if not found:
        raise UserError("No sample has a class. Add a `class` column, or give a sample sheet with --samples.")
    classes = listed(sorted(found.values()))
    for label in (case, *controls):
        if label.casefold() not in found:
            raise UserError(f"No sample is of class {label!r}. The classes are: {classes}.")
    others = [key for key in (map(str.casefold, controls) if controls else found) if key != case.casefold()]
    if len(others) > 1 and not controls:
        raise UserError(f"There are {len(found)} classes: {classes}. Name the controls with --control.")
    if not others:
        raise UserError(f"There are no controls, only samples of class {case!r}.")
    keys = np.array([each.label.casefold() if each.type == "sample" else "" for each in samples])
    control = found[others[0]] if len(others) == 1 else f"not {found[case.casefold()]}"
    return keys == case.casefold(), np.isin(keys, others), found[case.casefold()], control


def outcomes_of(samples: Sequence[Sample], is_case: Mask) -> Outcomes:
    return Outcomes.of(is_case, [each.subject or each.name for each in samples])


def _matching(patterns: Sequence[str], proteins: Sequence[str], flag: str) -> list[str]:
    """A name matches the whole of a protein's, or one part of one such as sp|P02768|ALBU_HUMAN."""
    matches = []
    for pattern in patterns:
        glob = pattern.casefold().replace("[", "[[]")
        found = [name for name in proteins if name == pattern] or [
            name
            for name in proteins
            if any(fnmatch.fnmatchcase(part.casefold(), glob) for part in (name, *name.split("|")))
        ]
        if not found:
            near = difflib.get_close_matches(pattern, proteins) or proteins
            raise UserError(f"{flag} {pattern}: the cohort has no such protein. It has {listed(near)}.")
        matches += found
    return list(dict.fromkeys(matches))


def _flagged(cohort: Cohort, wanted: Sequence[str]) -> Mask:
    words, is_sample = {word.casefold() for word in wanted}, cohort.usable("sample")
    counts = np.zeros(len(cohort.analytes))
    for (row, column), flags in cohort.flags.items():
        counts[column] += is_sample[row] and (
            "any" in words or not words.isdisjoint(map(str.casefold, flags))
        )
    return counts > _FLAGGED_SHARE * is_sample.sum()


def _allowed(cohort: Cohort, choices: Choices, normalisers: Sequence[str], notes: list[str]) -> Mask:
    proteins = np.array([analyte.protein for analyte in cohort.analytes])
    added = [name for name in cohort.proteins if _ADDED.search(name)]
    is_added = np.array([analyte.is_standard for analyte in cohort.analytes])
    if 2 * len(added) < len(cohort.proteins):  # or else it is a study of cattle
        is_added |= np.isin(proteins, added)
    reasons = {
        "as added standards": is_added & ~np.isin(proteins, normalisers),
        "by name": np.isin(proteins, _matching(choices.exclude, cohort.proteins, "--exclude")),
        "for their flags": _flagged(cohort, choices.exclude_flag),
    }
    for reason, is_out in reasons.items():
        whole = sorted(set(proteins[is_out]) - set(proteins[~is_out]))
        if whole:
            notes.append(f"Left out {reason}: {listed(whole)}.")
        if some := int((is_out & ~np.isin(proteins, whole)).sum()):
            notes.append(f"Left out {reason}: {some} transitions of proteins that have others.")
    if choices.exclude_flag and not reasons["for their flags"].any():
        known = sorted({flag for flags in cohort.flags.values() for flag in flags})
        notes.append(f"--exclude-flag left nothing out. The table's flags are: {listed(known) or 'none'}.")
    return ~np.any(list(reasons.values()), axis=0)


def _main_pools(cohort: Cohort) -> tuple[Mask, tuple[str, ...]]:
    """The injections of the most used pooled material. If no two share a name, all are one."""
    is_pool = cohort.usable("pool")
    materials = Counter(each.subject for each, pool in zip(cohort.samples, is_pool, strict=True) if pool)
    name, count = next(iter(materials.most_common(1)), ("", 0))
    if count < 2:
        return is_pool, ()
    return is_pool & [each.subject == name for each in cohort.samples], (name,) if name else ()


def study_of(cohort: Cohort, choices: Choices) -> Study:
    notes = list(cohort.notes)
    is_case, is_control, case, control = sides(cohort.samples, choices.case, choices.control)
    is_good = cohort.usable("sample") & np.isfinite(cohort.light).any(axis=1)
    is_sample, rows = (
        np.array([each.type == "sample" for each in cohort.samples]),
        (is_case | is_control) & is_good,
    )
    for reason, is_out in (("failed QC or no values", ~is_good), ("another class, or none", is_good & ~rows)):
        if names := [cohort.samples[row].name for row in np.flatnonzero(is_sample & is_out)]:
            notes.append(f"Left out for {reason}: {listed(names)}.")
    samples = tuple(cohort.samples[row] for row in np.flatnonzero(rows))
    outcomes = outcomes_of(samples, is_case[rows])
    if min(counts := outcomes.subjects_by_class()) < MIN_SUBJECTS:
        raise UserError(
            f"There are {counts[0]} subjects of class {case} and {counts[1]} of {control}. A panel needs at "
            f"least {MIN_SUBJECTS} of each, and is seldom sound with under 50."
        )
    is_none = [name.casefold() for name in choices.normaliser] == ["none"]
    named = [] if is_none else _matching(choices.normaliser, cohort.proteins, "--normaliser")
    recipes = learn_recipes(cohort, _allowed(cohort, choices, named, notes), choices.transitions == "top")
    places = {recipe.protein: at for at, recipe in enumerate(recipes)}
    measured = measure(cohort, recipes).values
    for name in named:
        if name not in places or np.isnan(measured[rows, places[name]]).mean() > 0.1:
            raise UserError(f"The normaliser {name} is excluded, or missing in over a tenth of the samples.")
    is_pool, pool_names = _main_pools(cohort)
    levels = calibrate(
        measured, [each.batch for each in cohort.samples], is_pool, pool_level(measured[is_pool])
    )
    normalisers = tuple(places[name] for name in named) if choices.normaliser else None
    return Study(
        *(samples, outcomes, case, control, tuple(recipes), levels[rows], measured[rows], measured[is_pool]),
        *(pool_names, normalisers, tuple(notes)),
    )
