"""Whether cysteine was searched with the mass that it has. If not, a list would get wrong m/z values."""

from mzpilot.domain.findings import Alert
from mzpilot.workflows.checks.run import Outcome, Run

# Abundant proteins have less cysteine than the whole proteome: real runs show half of what it predicts.
_MIN_EXPECTED, _MIN_FOUND_SHARE = 50, 0.1


def cysteine_peptides(run: Run) -> Outcome:
    if not run.result.engine or not run.has_psms:
        return None
    sequences = run.psms["sequence"].unique()
    frequency = run.result.engine.proteome.cysteine_share
    expected = (1 - (1 - frequency) ** sequences.str.len_bytes().to_numpy()).sum()
    found = int(sequences.str.contains("C", literal=True).sum())
    if expected < _MIN_EXPECTED:
        return None
    alert = Alert(
        "warning",
        "cysteine",
        "Hardly any identified peptide has cysteine, so its mass is probably not the one searched.",
        "Name the reagent with --fixed-mod, such as C=Methylthio, or C=0 for none.",
        confidence="likely",
        evidence=f"{found:,} of {len(sequences):,} peptides, where the FASTA file predicts {expected:,.0f}",
    )
    return [alert] if found < _MIN_FOUND_SHARE * expected else []
