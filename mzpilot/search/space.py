"""Which modified forms of a peptide are considered, as tables that the kernels read."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13, RESIDUE_MASS_BY_CODE
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.kernels import kernel
from mzpilot.search.index import LYSINE_SHIFT, STARTS_PROTEIN, fixed_shifts

# A form packs its variable modifications, SITE_BITS each: the position (0 is the N-terminus) above the rule's
# number, counted from 1.
RULE_BITS = 5
SITE_BITS = 11
_RULE_MASK, _SITE_MASK = (1 << RULE_BITS) - 1, (1 << SITE_BITS) - 1
# The columns of `SearchSpace.rules` and of `SearchSpace.slots`.
LETTERS, ON_N_TERMINUS, REQUIRED_TRAITS = range(3)
SLOT_SHIFT, SLOT_ISOTOPE, SLOT_COMBINATION, SLOT_CHECKED, SLOT_WANTED = range(5)
MICRODALTON = 1e-6
_ANY_LETTER = (1 << 26) - 1
_MAX_TAGGED_LYSINES = 9
OVER_LABELLED = "HSTY"

Combination = tuple[tuple[int, ...], int]  # the numbers of its rules, and the highest isotope that is tried


@dataclass(frozen=True)
class SearchSpace:
    """The forms of a peptide under one tag, which may be none.

    A modification of a lysine or an N-terminus takes the tag's place. Peptides that lack a tag, or have one
    too many, are always looked for: searched with a fixed tag, any sample looks fully labelled.
    """

    tag_mass: float
    n_terminal_shift: float
    residue_shift: NDArray[np.float64]  # by ASCII code, the tag included
    residue_mass: NDArray[np.float64]
    rules: NDArray[np.int64]
    rule_shift: NDArray[np.float64]
    combinations: NDArray[np.int64]  # a row for each multiset of rules: its size, then the rules
    # A slot is one reason why a precursor may outweigh an index entry: so many tags, a combination of rules
    # and an isotope. It says by how much, and which traits the entry must have.
    slots: NDArray[np.int64]
    labelling_rules: range  # a bare N-terminus, a bare lysine and an extra tag, if those are looked for

    @classmethod
    def of(cls, settings: SearchSettings, tag_mass: float) -> "SearchSpace":
        fixed_n_terminal = [rule.mass for rule in settings.fixed_rules if rule.site != "residue"]
        n_terminal_shift = fixed_n_terminal[0] if fixed_n_terminal else tag_mass
        lysine_tag_mass = 0.0 if any("K" in rule.residues for rule in settings.fixed_rules) else tag_mass
        residue_shift = fixed_shifts(settings)
        residue_shift[ord("K")] += lysine_tag_mass

        rules, combinations, labelling_rules = _rules_and_combinations(settings, tag_mass)
        rule_shift = [
            rule.mass
            - (
                n_terminal_shift
                if rule.site != "residue"
                else residue_shift[ord("K")] * (rule.residues == "K")
            )
            for rule in rules
        ]
        slots = [
            slot
            for number, (chosen, max_isotope) in enumerate(combinations)
            for slot in _slots(
                number,
                [rules[rule] for rule in chosen],
                n_terminal_shift + sum(rule_shift[rule] for rule in chosen),
                max_isotope,
                lysine_tag_mass,
            )
        ]
        width = max(len(chosen) for chosen, _ in combinations)
        padded = [(len(chosen), *chosen, *[0] * (width - len(chosen))) for chosen, _ in combinations]
        return cls(
            tag_mass,
            n_terminal_shift,
            residue_shift,
            RESIDUE_MASS_BY_CODE + residue_shift,
            np.array(list(map(_rule_row, rules)), np.int64).reshape(-1, 3),
            np.array(rule_shift, np.float64),
            np.array(padded, np.int64),
            np.array(slots, np.int64),
            labelling_rules,
        )

    def labelling_faults(self, forms: NDArray[np.int64]) -> NDArray[np.int8]:
        """Three rows with each form's number of bare N-termini, bare lysines and extra tags."""
        rules = (forms[:, None] >> SITE_BITS * np.arange(self.combinations.shape[1]) & _RULE_MASK) - 1
        counts = np.zeros((3, len(forms)), np.int8)
        for row, rule in enumerate(self.labelling_rules):
            counts[row] = (rules == rule).sum(axis=1)
        return counts

    def peptide(self, sequence: str, form: int, is_decoy: bool) -> Peptide:
        """The peptide that a form of an index entry stands for. A decoy is reversed between its ends."""
        shifts = [self.n_terminal_shift, *self.residue_shift[list(sequence.encode())].tolist()]
        while form:
            shifts[(form & _SITE_MASK) >> RULE_BITS] += float(self.rule_shift[(form & _RULE_MASK) - 1])
            form >>= SITE_BITS
        if is_decoy:
            sequence, shifts[2:-1] = sequence[0] + sequence[-2:0:-1] + sequence[-1], shifts[-2:1:-1]
        return Peptide(sequence, tuple((at, shift) for at, shift in enumerate(shifts) if abs(shift) > 1e-9))

    def untagged(self, peptide: Peptide) -> Peptide:
        kept = (shift for shift in peptide.shifts if abs(shift[1] - self.tag_mass) > MICRODALTON)
        return Peptide(peptide.sequence, tuple(kept))


def _rules_and_combinations(
    settings: SearchSettings, tag_mass: float
) -> tuple[list[ModificationRule], list[Combination], range]:
    """The variable rules and then the labelling's, the ways to combine them, and where the latter stand."""
    rules = [part for rule in settings.variable_rules for part in _lysine_apart(rule)]
    combinations = [
        (chosen, 1 if chosen else 2)
        for size in range(settings.max_variable_mods + 1)
        for chosen in itertools.combinations_with_replacement(range(len(rules)), size)
        if sum(rules[rule].site != "residue" for rule in chosen) <= 1
    ]
    labelling_rules = range(len(rules), len(rules) + 3 * bool(tag_mass and settings.check_labelling))
    if labelling_rules:
        bare_end, bare_lysine, extra_tag = labelling_rules
        rules += [
            ModificationRule(0, "", "n-term"),
            ModificationRule(0, "K"),
            ModificationRule(tag_mass, OVER_LABELLED),
        ]
        combinations += [
            (chosen, 0) for chosen in ((bare_end,), (bare_lysine,), (bare_end, bare_lysine), (extra_tag,))
        ]
    return rules, combinations, labelling_rules


def _rule_row(rule: ModificationRule) -> tuple[int, int, int]:
    traits = STARTS_PROTEIN * (rule.site == "protein-n-term")
    return _letters(rule.residues) or _ANY_LETTER, rule.site != "residue", traits


def _slots(
    number: int, rules: Sequence[ModificationRule], shift: float, max_isotope: int, lysine_tag_mass: float
) -> Iterator[tuple[int, ...]]:
    """Those of one combination of rules, which add `shift`."""
    required = 0
    for rule in rules:
        letters, _, traits = _rule_row(rule)
        required |= traits | letters * (len(rule.residues) == 1)
    checked = required | (0xFF << LYSINE_SHIFT if lysine_tag_mass else 0)
    for isotope in range(max_isotope + 1):
        for lysines in range(_MAX_TAGGED_LYSINES + 1 if lysine_tag_mass else 1):
            total = shift + lysines * lysine_tag_mass + isotope * CARBON_13
            yield round(total / MICRODALTON), isotope, number, checked, required | lysines << LYSINE_SHIFT


def _lysine_apart(rule: ModificationRule) -> list[ModificationRule]:
    """The rule, split if need be so that each part either displaces a lysine's tag or does not."""
    if rule.site != "residue":
        return [rule]
    parts = (rule.residues.replace("K", ""), "K" * ("K" in rule.residues))
    return [ModificationRule(rule.mass, residues) for residues in parts if residues]


def _letters(residues: str) -> int:
    return sum(1 << (code - ord("A")) for code in set(residues.encode()))


@kernel("i8(ro(u1), u4, i8, ro(f8), f8, i8, ro(f8), f8[::1])")
def fill_prefix_masses(
    residues: NDArray,
    start: int,
    length: int,
    residue_mass: NDArray,
    n_terminal_shift: float,
    form: int,
    rule_shift: NDArray,
    prefix: NDArray,
) -> int:
    """Set `prefix[k]` to the mass of a form's first k residues. Returns how many modifications it has."""
    mass = n_terminal_shift
    for at in range(length):
        mass += residue_mass[residues[start + at]]
        prefix[at + 1] = mass
    count = 0
    while form:
        for at in range(max((form & _SITE_MASK) >> RULE_BITS, 1), length + 1):
            prefix[at] += rule_shift[(form & _RULE_MASK) - 1]
        form >>= SITE_BITS
        count += 1
    return count
