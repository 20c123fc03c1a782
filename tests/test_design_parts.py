"""The designer's fast paths against slow obvious ones."""

import itertools
import re

import numpy as np
import pytest
from design_helpers import PROTEOME, entries
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.proteome import Proteome
from mzpilot.formats.peptide_notation import ALKYLATION
from mzpilot.models.retention import RetentionModel
from mzpilot.transitions.candidates import drawbacks_of, signal_peptide_end
from mzpilot.transitions.design import Designer
from mzpilot.transitions.interference import Background
from mzpilot.transitions.lookup import SequenceLookup
from mzpilot.transitions.schedule import Demand, Slot, choose_slots, deal
from mzpilot.transitions.targets import find_targets
from mzpilot.transitions.timing import Gradient, pool_times

SPANS = st.tuples(st.integers(0, 30), st.integers(1, 12)).map(lambda pair: (pair[0], sum(pair)))


def peak(slots):
    return max(sum(slot.size for slot in slots if slot.span[0] <= at < slot.span[1]) for at in range(45))


@given(
    st.lists(st.text("ILK", min_size=1, max_size=40), min_size=1),
    st.lists(st.text("ILK", min_size=5, max_size=18)),
)
def test_lookup_is_a_substring_search(proteins, wanted):
    lookup = SequenceLookup(Proteome.from_entries(("p", protein) for protein in proteins))
    expected = [
        tuple(
            at for at, protein in enumerate(proteins) if each.replace("I", "L") in protein.replace("I", "L")
        )
        for each in wanted
    ]
    assert lookup.owners(wanted) == expected


@given(st.lists(SPANS, min_size=1, max_size=40), st.integers(2, 9))
def test_dealing_needs_no_more_injections_than_the_peak_does(spans, capacity):
    slots = [Slot(span, 2) for span in spans]
    numbers = deal(slots, [at // 2 for at in range(len(slots))], capacity)
    assert max(numbers) == -(-peak(slots) // (capacity - capacity % 2))
    for number in set(numbers):
        assert peak([slot for slot, own in zip(slots, numbers, strict=True) if own == number]) <= capacity


@given(st.lists(st.lists(SPANS, min_size=1, max_size=3), min_size=1, max_size=6))
def test_swaps_reach_the_lowest_peak_that_any_choice_has(proteins):
    demands = [Demand([Slot(span, 1, -0.1 * at) for at, span in enumerate(spans)], 1) for spans in proteins]
    chosen = [demand.slots[at] for demand, (at,) in zip(demands, choose_slots(demands, 1), strict=True)]
    assert peak(chosen) == min(map(peak, itertools.product(*(demand.slots for demand in demands))))


def test_no_swap_is_made_that_saves_nothing():
    demands = [Demand([Slot((0, 5), 1, 1.0), Slot((10, 15), 1, 0.9)], 1)] * 3
    assert choose_slots(demands, 3) == [[0]] * 3
    assert sorted(choose_slots(demands, 2)) == [[0], [0], [1]]


def test_in_any_order_three_short_windows_displace_a_long_one():
    demands = [Demand([Slot(span, 1)], 1) for span in ((0, 90), (0, 20), (30, 50), (60, 80))]
    assert choose_slots(demands, 1, max_injections=1) == [[0], [], [], []]
    assert choose_slots(demands, 1, max_injections=1, any_order=True) == [[], [0], [0], [0]]


def test_sharers_are_those_of_a_plain_walk():
    model = RetentionModel.load()
    texts = [
        text
        for _, protein in entries()
        for text in re.split(r"(?<=[KR])(?!P)", protein)
        if 6 <= len(text) <= 30
    ]
    peptides = [Peptide(text).with_fixed([ALKYLATION]) for text in texts]
    irts, background = model.predict(peptides), Background(PROTEOME, [ALKYLATION], model)
    total = 0
    for own, irt in list(zip(peptides, irts, strict=True))[:12]:
        expected = np.zeros(len(own.sequence) - 1)
        for (other, other_irt), (charge, weight) in itertools.product(
            zip(peptides, irts, strict=True), ((2, 1), (3, 0.5))
        ):
            if other != own and abs(other.mz(charge) - own.mz(2)) < 3 and (charge == 2 or own.mz(2) > 401.01):
                for ions, share in ((other.y_ions(), 1), (other.b_ions(), 0.25)):
                    near = (np.abs(own.y_ions()[:, None] - ions) < 0.7).sum(axis=1)
                    expected += near * share * weight * max(1 - abs(irt - other_irt) / 24, 0)
        assert background.sharers(own, 2, irt, own.y_ions(), (3, 0.7))[0] == pytest.approx(expected, abs=1e-3)
        total += expected.sum()
    assert total > 10


@pytest.mark.parametrize("is_target", [False, True])
def test_transitions_of_a_co_eluting_isomer_are_avoided(is_target):
    own, isomer = "AVDLSHFLTEGGR", "AVDLSHFTLEGGR"  # they differ only in y5 and b8

    def fragments(proteins, wanted):
        proteome = Proteome.from_entries((f"p{at}", f"MSDK{text}GG") for at, text in enumerate(proteins))
        assay = Designer(proteome).design(find_targets(wanted, proteome)).assay
        return [row for row in assay if row.peptide.sequence == wanted[0]]

    rows = fragments([own, isomer], [own, isomer][: 1 + is_target])
    assert {"y5", "b8"} & {row.fragment for row in rows}
    alone = fragments([own], [own])
    swapped = "FVDLSHALTEGGR"  # shares y1 to y6
    beside = fragments([own, swapped], [own, swapped][: 1 + is_target])
    assert all(
        int(row.fragment[1:]) > 6 for row in beside if row.fragment[0] == "y" and row.product_charge == 1
    )
    assert {row.fragment for row in alone} != {row.fragment for row in rows}


def test_signal_peptides_ragged_ends_and_sequons_are_drawbacks():
    albumin = "MKWVTFISLLFLFSSAYSRGVFRRDAHKSEVAHRFKDLGEENFKALVLNATFAQYK"
    end = signal_peptide_end(albumin)
    assert 16 <= end <= 24 and not signal_peptide_end("MSSGNAKIGHPAPNFKATAVMPDGQFKDISLSDYKGK")

    def of(sequence):
        start = albumin.index(sequence)
        return set(drawbacks_of(albumin, start, start + len(sequence), end, 50))

    assert "likely signal peptide" in of("WVTFISLLFLFSSAYSR")
    assert "ragged end" in of("GVFR") & of("DAHK")
    assert (of("DLGEENFK"), of("ALVLNATFAQYK")) == (set(), {"likely glycosylated"})


@pytest.mark.parametrize("count", [30, 1000])
def test_windows_hold_95_percent_despite_wrong_identifications(count):
    rng = np.random.default_rng(0)
    irt = rng.uniform(-20, 120, count + 4000)
    true = irt + rng.normal(0, 7, len(irt))
    rt_min = 10 + 0.3 * true + 0.0005 * true**2
    seen = rt_min[:count].copy()
    seen[: count // 30] = rng.uniform(0, 60, count // 30)
    gradient = Gradient.fit(irt[:count], np.full(count, 7.0), seen)
    miss = np.abs(gradient.curve(irt[count:]) - rt_min[count:])
    assert 0.92 < np.mean(miss < gradient.doubt_min(irt[count:], np.full(4000, 7.0))) < 0.995
    assert Gradient.fit(irt[:count], np.full(count, 7.0), rng.uniform(20, 22, count)) is None


def test_times_follow_a_drift_and_ignore_one_wrong_peak():
    runs = [{f"p{at}": 5.0 * at + 0.3 * run for at in range(1, 9)} for run in range(5)]
    del runs[-1]["p1"]
    runs[-1]["p4"] += 3
    pooled = pool_times(runs, {"p2": 10.0, "p3": 15.0, "p7": 35.0, "unseen": 22.0})
    assert pooled.drift_min == pytest.approx(0.3)
    assert [pooled.times[name][0] for name in ("p1", "p4")] == pytest.approx([6.5, 21.5])
    assert pooled.planned["unseen"] == pytest.approx(23.5)
