"""How strongly each tryptic peptide of a protein responds, from its sequence and its place in the protein."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import Digest, digest
from mzpilot.domain.proteome import Proteome
from mzpilot.models import features
from mzpilot.models.base import PROBE, PeptideModel
from mzpilot.models.card import Features
from mzpilot.models.encoding import NOTHING, Stretches
from mzpilot.models.esp import esp_blocks
from mzpilot.models.motifs import MOTIFS, motif_features
from mzpilot.models.surroundings import surroundings

MIN_MASS_DA, MAX_MASS_DA = 600.0, 2800.0
CALL_LOW, CALL_HIGH = "low up to", "high from"
_REACH = 16  # residues of the protein that count on either side of a peptide
_CUT = features.indicator("KR")
_MOTIFS = ("NG", "DP", "DG", "KP", "RP", "PP", "SP", "TP")


def tryptic_candidates(proteome: Proteome) -> Digest:
    """The peptides worth ranking: fully tryptic, with no missed cleavage, of 600 to 2,800 Da."""
    peptides = digest(proteome.residues, proteome.offsets)
    return peptides.take((peptides.mass >= MIN_MASS_DA) & (peptides.mass <= MAX_MASS_DA))


def alkylated(sequences: Iterable[str]) -> list[Peptide]:
    """Peptides as the response model takes them to be: with carbamidomethyl Cys."""
    rules = [ModificationRule.parse("C=Carbamidomethyl")]
    return [
        Peptide(sequence).with_fixed(rules) if "C" in sequence else Peptide(sequence)
        for sequence in sequences
    ]


def locate(proteome: Proteome, peptides: Digest) -> Stretches:
    bounds = proteome.offsets[peptides.protein], proteome.offsets[peptides.protein + 1]
    return Stretches(proteome.residues, peptides.start, peptides.length, *bounds)


def _steps_to_cut(outward: NDArray[np.intp]) -> NDArray:
    is_cut = _CUT[outward] > 0
    steps = np.where(is_cut.any(axis=1), is_cut.argmax(axis=1), _REACH)
    return np.column_stack([steps[:, None] <= np.arange(6), np.log1p(steps) - 1.5])


def response_blocks(peptides: Stretches) -> features.Blocks:
    encoded = peptides.encoded
    end = peptides.start + peptides.length
    before, after = (
        peptides.around(peptides.start, -1 - np.arange(_REACH)),
        peptides.around(end, np.arange(_REACH)),
    )
    inner = features.ends(encoded, 6, 6)
    following, second = encoded.ahead(1), encoded.ahead(2)

    def has(letters: str, codes: NDArray[np.intp]) -> NDArray[np.float32]:
        return features.indicator(letters)[codes]

    motifs = [has(pair[0], encoded.code) * has(pair[1], following) for pair in _MOTIFS]
    motifs.append(has("N", encoded.code) * (1 - has("P", following)) * has("ST", second))
    from_start, to_end = peptides.start - peptides.protein_start, peptides.protein_end - end
    flank_groups = np.eye(features.GROUP.max() + 1, dtype=np.float32)[features.GROUP]
    flank_groups[NOTHING] = 0
    return {
        **features.summary(encoded),
        "mass": encoded.total(encoded.mass) / 500 - 3,
        "end residues": features.one_hot(inner[:, [0, 1, 2, 6, 7, 8]]),
        "end properties": features.PROPERTIES[inner],
        "flanking residues": features.one_hot(np.hstack([before[:, :3], after[:, :2]])),
        "flanking properties": features.PROPERTIES[np.hstack([before[:, :6], after[:, :6]])],
        "flanks": np.hstack([flank_groups[side].sum(axis=1) for side in (before, after)]) / 4,
        "next cuts": np.hstack([_steps_to_cut(before[:, 1:]), _steps_to_cut(after)]),
        "motifs": np.minimum(np.column_stack([encoded.total(motif) for motif in motifs]), 2),
        "profiles": np.hstack([features.profile(encoded, values, 3) for values in features.PROPERTIES.T]) / 2,
        "place in protein": np.column_stack(
            [
                from_start == 0,
                to_end == 0,
                np.exp(-from_start / 25),
                np.exp(-from_start / 100),
                np.exp(-to_end / 25),
                from_start / (from_start + to_end + 1) - 0.5,
                np.log((peptides.protein_end - peptides.protein_start) / 500) / 2,
                *(from_start <= limit for limit in (10, 20, 30, 45)),
            ]
        ),
        **surroundings(peptides),
    }


def _probe() -> Stretches:
    proteome = Proteome.from_entries([("probe", PROBE[0].sequence)])
    return locate(proteome, tryptic_candidates(proteome))


def response_layout() -> Features:
    return features.layout(
        "response", 3, {**response_blocks(_probe()), "learned motifs": np.zeros((1, MOTIFS))}
    )


def esp_layout() -> Features:
    return features.layout("esp", 1, esp_blocks(_probe().encoded))


class ResponseModel(PeptideModel):
    """The default ranking networks, or an ESP forest, whose score is the probability of a high response."""

    kind = "response"
    layouts: ClassVar = {"response": response_layout, "esp": esp_layout}

    def score(
        self, proteome: Proteome, peptides: Digest, progress: Progress = no_progress
    ) -> NDArray[np.float64]:
        """A score for each peptide. Higher is better, and scores compare within a protein."""
        is_esp = self.card.features.name == "esp"
        motifs = np.array(self.card.motifs, np.float32)

        def rows_features(rows: slice) -> NDArray[np.float32]:
            located = locate(proteome, peptides.take(rows))
            if is_esp:
                return features.matrix(esp_blocks(located.encoded))
            learned = motif_features(located.encoded, motifs)
            return features.matrix({**response_blocks(located), "learned motifs": learned})

        return self._run(rows_features, len(peptides), 1, progress)[:, 0].astype(np.float64)

    def calls(self, scores: NDArray[np.float64]) -> NDArray[np.str_] | None:
        """`high`, `low` or `no call` for each score, from a model that has a no-call region."""
        if CALL_LOW not in self.card.settings:
            return None
        low, high = (float(self.card.settings[name]) for name in (CALL_LOW, CALL_HIGH))
        return np.select([scores >= high, scores <= low], ["high", "low"], "no call")
