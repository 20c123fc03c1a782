"""Which changed proteins are convincing enough to follow up."""

from collections.abc import Sequence

import polars as pl

from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.transitions.targets import Target, named_proteins

MAX_Q = 0.05
MIN_PEPTIDES = 2
_MAX_Q_TO_STAY, _RANKS_TO_STAY = 0.2, 2


def convincing_hits(changes: pl.DataFrame, max_q: float = MAX_Q) -> pl.DataFrame:
    """Each convincing protein's clearest change, the clearest first.

    Changes are ranked by the interval bound nearest zero, since the largest ratios are mostly one-PSM noise.
    """
    nearest_zero = pl.max_horizontal("lower95", -pl.col("upper95"))
    return (
        changes.filter(
            pl.col("q_value") < max_q, pl.col("n_peptides") >= MIN_PEPTIDES, ~pl.col("is_contaminant")
        )
        .sort(nearest_zero, "protein", descending=[True, False], maintain_order=True)
        .unique("protein", keep="first", maintain_order=True)
    )


def steady_hits(changes: pl.DataFrame, listed: Sequence[str], at_most: int) -> list[str]:
    """The hits in the order in which to take them. A listed one stays until it has clearly fallen behind."""
    plausible = set(convincing_hits(changes, _MAX_Q_TO_STAY)["protein"].head(_RANKS_TO_STAY * at_most))
    staying = [protein for protein in listed if protein in plausible]
    return list(dict.fromkeys([*staying, *convincing_hits(changes)["protein"]]))


def hit_targets(groups: Sequence[str], proteome: Proteome) -> list[Target]:
    """Protein groups, as tables name them, as targets."""
    number = {name: at for at, name in enumerate(proteome.names)} if groups else {}
    members = [[name.strip() for name in group.split(";") if name.strip()] for group in groups]
    others = [name for names in members for name in names if name not in number]
    # Another program's table may name its proteins by their accessions alone.
    number |= {name: found[0] for name, found in named_proteins(others, proteome).items() if len(found) == 1}
    if absent := [name for name in others if name not in number]:
        raise UserError(
            f"The hit {absent[0]} is not in the FASTA file. Give the one that the run was searched with."
        )
    return [Target(tuple(number[name] for name in names)) for names in members if names]
