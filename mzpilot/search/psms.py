"""From a run's matches to a table of peptide-spectrum matches with q-values."""

import functools

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.models.encoding import spans
from mzpilot.search import matching as m
from mzpilot.search.engine import SearchEngine
from mzpilot.search.fdr import q_values
from mzpilot.search.inference import DECOY_PREFIX
from mzpilot.search.rescoring import can_learn, rescore
from mzpilot.search.space import SearchSpace

IS_LABELLED = pl.col("bare_n_terminus") + pl.col("bare_lysines") == 0  # a tag on every site
_PLACING_LEAD = 2.0  # about one ion that tells the best placement from the next


def _spans(start: NDArray, length: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every position within some spans, and the span of each."""
    return spans(start, length), np.repeat(np.arange(len(start)), length)


def _protein_lists(engine: SearchEngine, entries: NDArray[np.int64]) -> pl.Series:
    first, end = engine.index.owners_span[entries].T
    at, row = _spans(first, end - first)
    owners = pl.DataFrame({"row": row, "owner": engine.index.owners[at]}).unique().sort("row", "owner")
    names = pl.Series("name", engine.proteome.names).gather(owners["owner"])
    return (
        owners.with_columns(names)
        .group_by("row", maintain_order=True)
        .agg(pl.col("name").str.join(";"))["name"]
    )


def psm_table(
    engine: SearchEngine,
    space: SearchSpace,
    matches: NDArray[np.float64],
    rt_min: NDArray[np.float64],
    use_models: bool = True,
) -> tuple[pl.DataFrame, bool]:
    """A row for each match, and whether its score was learned from the run.

    `sequence` is the target's bare sequence, also for its decoy; `peptides` spells out the real thing.
    `use_models` adds predicted retention and ion heights to the evidence, which takes most of the time.
    """
    entries, entry_of = np.unique(matches[:, m.ENTRY].astype(np.int64), return_inverse=True)
    start, length = engine.index.start[entries].astype(np.int64), engine.index.lengths(entries)
    at, row = _spans(start, length)
    letters = engine.proteome.residues[at]
    counts = np.bincount(row * 26 + letters - ord("A"), minlength=26 * len(entries)).reshape(-1, 26)
    text, ends = letters.tobytes().decode("ascii"), np.cumsum(length).tolist()
    sequences = pl.Series(
        [text[end - size : end] for end, size in zip(ends, length.tolist(), strict=True)], dtype=pl.String
    )

    # Retention is roughly a sum over residues that levels off in long peptides.
    composition = np.column_stack([counts, counts / length[:, None], np.log(length)]).astype(np.float32)
    is_decoy, form = matches[:, m.IS_DECOY] > 0, matches[:, m.FORM].astype(np.int64)
    covariates: list[NDArray] = [composition[entry_of], matches[:, m.VARIABLE_MODS]]
    likeness = np.empty((len(matches), 0))
    if use_models and can_learn(matches):
        from mzpilot.search.predicted import expect  # onnxruntime is slow to load

        keys = zip(sequences.gather(entry_of), form.tolist(), is_decoy.tolist(), strict=True)
        expected = expect([space.untagged(space.peptide(*key)) for key in keys], matches)
        covariates += [(expected.irt / 50) ** power for power in (1, 2, 3)]  # gradients bend
        likeness = expected.likeness
    score, is_learned = rescore(matches, rt_min, np.column_stack(covariates), likeness)
    bare_end, bare_lysines, extra_tags = space.labelling_faults(form)
    table = pl.DataFrame(
        {
            "sequence": sequences.gather(entry_of),
            "form": form,
            "charge": matches[:, m.CHARGE].astype(np.int8),
            "protein": _protein_lists(engine, entries).gather(entry_of),
            "score": score,
            "is_decoy": is_decoy,
            "q_value": q_values(score, is_decoy),
            "mass_da": matches[:, m.MASS],
            "precursor_error_ppm": matches[:, m.PRECURSOR_PPM],
            "isotope_error": matches[:, m.ISOTOPE].astype(np.int8),
            "missed_cleavages": matches[:, m.MISSED_CLEAVAGES].astype(np.int8),
            "matched_ions": (matches[:, m.B_COUNT] + matches[:, m.Y_COUNT]).astype(np.int16),
            "sites_placed": matches[:, m.SITE_LEAD] > _PLACING_LEAD,
            "bare_n_terminus": bare_end,
            "bare_lysines": bare_lysines,
            "extra_tags": extra_tags,
        }
    )
    marked = pl.col("protein").str.replace_all("(^|;)", f"${{1}}{DECOY_PREFIX}")
    return table.with_columns(protein=pl.when("is_decoy").then(marked).otherwise("protein")), is_learned


def peptides(psms: pl.DataFrame, space: SearchSpace) -> pl.Series:
    """Each row's modified peptide in ProForma."""
    spell = functools.cache(lambda *key: str(space.peptide(*key)))
    rows = psms.select("sequence", "form", "is_decoy").iter_rows()
    return pl.Series("peptide", [spell(*row) for row in rows], pl.String)
