"""Fold changes of proteins and modified peptides from joined plexes, by the chosen model and normalisation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import polars.selectors as cs

from mzpilot.domain.channels import channel_among, channel_name
from mzpilot.domain.findings import Alert
from mzpilot.domain.proteome import is_contaminant
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.errors import UserError
from mzpilot.quant.changes import Loaded, fold_changes
from mzpilot.quant.compms import Scaled, geometric_loading, paper_changes
from mzpilot.quant.composition import Floats
from mzpilot.quant.estimates import Contrast
from mzpilot.quant.fusion import unfuse
from mzpilot.quant.loading import MIN_PROTEINS_TO_NORMALISE, majority_loading, rough_profiles
from mzpilot.quant.modified import against_protein
from mzpilot.quant.plex import Plex
from mzpilot.quant.profiles import protein_profiles
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.plexes import Mix

_UNNORMALISED_SD_LOG2 = 0.07  # pipetting, which nothing has taken out
_MAX_SIGNAL = 1e9


@dataclass(frozen=True)
class Changes:
    proteins: pl.DataFrame
    modified: pl.DataFrame | None  # of enriched runs' peptides, beyond their protein's change


def _condition(text: str, mixes: Sequence[Mix], conditions: Sequence[str]) -> str:
    """A condition by its name, or by a channel that holds it in every plex."""
    named = [name for name in conditions if name.casefold() == text.strip().casefold()]
    held = {
        mix.samples[channel].condition
        for mix in mixes
        if (channel := channel_among(channel_name(text) or "", mix.samples))
    }
    return named[0] if named else held.pop() if len(held) == 1 else text.strip()


def chosen_contrasts(mixes: Sequence[Mix], inputs: Inputs) -> list[Contrast]:
    """As asked; or each condition against the reference, which is the first unless told."""
    sheet, quant = inputs.samples, inputs.settings.quant
    present = list(dict.fromkeys(sample.condition for mix in mixes for sample in mix.samples.values()))
    conditions = [name for name in sheet.conditions if name in present] if sheet else present
    if quant.contrasts:
        pairs = (
            [_condition(name, mixes, conditions) for name in text.split(":")] for text in quant.contrasts
        )
        return list(dict.fromkeys((upper, lower) for upper, lower in pairs if upper != lower))
    studied = [name for name in conditions if not sheet or name not in sheet.bridges]
    if not studied:
        return []
    first = studied[0] if len(studied) > 1 else conditions[-1]
    reference = _condition(quant.reference, mixes, conditions) if quant.reference else first
    return [(name, reference) for name in studied if name != reference]


def _plex(mix: Mix, units: pl.DataFrame, quant: QuantSettings, alerts: list[Alert]) -> Plex:
    """The order of PSMs is settled here, so that the order of runs and rows changes nothing."""
    channels = list(mix.samples)
    psms = mix.psms.join(units, [name for name in ("protein", "peptide") if name in units.columns])
    psms = psms.with_columns(form=pl.col("sequence").rank("dense")).sort("id", "form", *channels, "noise")
    facts = {name: psms[name].to_numpy() for name in ("isolation_specificity", "sps_match", "injection_ms")}
    facts["injection_ms"] = np.log(np.where(facts["injection_ms"] > 0, facts["injection_ms"], np.nan))
    # A peptide with a second tag gives more reporter ions than most of what is isolated with it.
    facts["has_lysine"] = psms["sequence"].str.contains("K", literal=True).to_numpy().astype(np.float64)
    facts["covariate"] = psms["covariate"].to_numpy()
    signal = (psms.select(channels).to_numpy(order="c") / psms["noise"].to_numpy()[:, None]).clip(
        1, _MAX_SIGNAL
    )
    n_psms = psms["n_psms"].fill_nan(None).fill_null(1).clip(1, 1e9).cast(pl.Int64).to_numpy()
    plex = Plex(
        psms["id"].to_numpy(), psms["form"].to_numpy(), signal, list(mix.samples.values()), facts, n_psms
    )
    if quant.model == "paper" or (unfused := unfuse(plex.proteins, signal, channels)).doubt is None:
        return plex
    fused = ", ".join(np.array(channels)[unfused.doubt.any(axis=0)])
    message = (
        f"The reporters {fused} fuse in strong scans. In {unfused.doubt.any(axis=1).mean():.0%} of scans, their "
        "split is taken from weaker ones, which widens their intervals."
    )
    alerts.append(Alert("note", "fused-reporters", message, "Lower the AGC target."))
    return replace(plex, signal=unfused.signal, doubt=unfused.doubt)


def _named_ids(units: pl.DataFrame, names: Sequence[str]) -> np.ndarray:
    """A name may be a whole entry of a group, or one of its parts: P02769 and ALBU_BOVIN find sp|P02769|ALBU_BOVIN."""
    wanted = {name.casefold() for name in names}
    is_named = [
        not wanted.isdisjoint((group, *group.split(";"), *re.split("[;|]", group)))
        for group in map(str.casefold, units["protein"])
    ]
    return units["id"].to_numpy()[np.array(is_named, bool)]


def _loadings(
    mix: Mix, plex: Plex, named: np.ndarray, quant: QuantSettings
) -> tuple[Floats | None, Floats | None]:
    """The channels' loading by the majority, and by the named proteins; None for what does not apply."""
    if not quant.normalize:
        return None, None
    profiles = rough_profiles(plex)
    majority = majority_loading(profiles) if len(profiles) >= MIN_PROTEINS_TO_NORMALISE else None
    is_named = np.isin(plex.protein[plex.proteins.starts], named)
    if quant.normalize_to and not is_named.any():
        raise UserError(
            f"None of the proteins to normalise to ({', '.join(quant.normalize_to[:5])}) is quantified"
            f"{f' in plex {mix.name}' if mix.name else ''}. Name them as the table does, such as "
            f"{mix.psms['protein'][0]}."
        )
    if not quant.normalize_to:
        return majority, None
    weights = np.sqrt(plex.psms_a_protein[is_named])
    centre = (
        np.median(profiles[is_named], axis=0)
        if len(weights) > 4
        else np.average(profiles[is_named], 0, weights)
    )
    return majority, np.exp(centre)


def _paper_covariate(plex: Plex, quant: QuantSettings) -> Floats:
    own, specificity = plex.covariates["covariate"], plex.covariates["isolation_specificity"]
    if quant.covariate == "none":
        return np.zeros(len(own))
    if quant.covariate == "ssn":
        return np.where(np.isnan(own), plex.signal.sum(axis=1), own.clip(0))
    if np.isnan(specificity).all():
        raise UserError("These PSMs have no isolation specificity. Choose the covariate ssn or none.")
    return np.nan_to_num(specificity, nan=np.nanmedian(specificity)).clip(0)


def _fit(
    mixes: Sequence[Mix],
    keys: list[str],
    contrasts: list[Contrast],
    quant: QuantSettings,
    alerts: list[Alert],
) -> pl.DataFrame:
    """`keys` are the columns that tell apart what is quantified: proteins, or their modified peptides."""
    empty = pl.DataFrame(schema=dict.fromkeys({*keys, "sequence"}, pl.String))
    listed = pl.concat([empty, *(mix.psms.select(empty.columns) for mix in mixes)])
    n_peptides = pl.col("sequence").filter(pl.col("sequence") != "").n_unique().replace(0, None)
    units = listed.group_by(keys).agg(n_peptides=n_peptides.cast(pl.Int64)).sort(keys)
    units = units.with_columns(id=pl.int_range(pl.len()))
    named, is_modified = (
        _named_ids(units, quant.normalize_to) if quant.normalize_to else np.zeros(0),
        "peptide" in keys,
    )
    plexes = [_plex(mix, units, quant, alerts) for mix in mixes]
    loadings = [_loadings(mix, plex, named, quant) for mix, plex in zip(mixes, plexes, strict=True)]
    if quant.normalize and any(majority is None and own is None for majority, own in loadings):
        what = "modified peptides" if is_modified else "proteins"
        message = f"Channels are not normalised in a plex with fewer than {MIN_PROTEINS_TO_NORMALISE} {what}."
        alerts.append(
            Alert("note", "not-normalised", message, "Name proteins that do not change to normalise to.")
        )

    loaded, scaled = [], []
    for plex, (majority, own) in zip(plexes, loadings, strict=True):
        even = np.ones(len(plex.samples))
        if quant.model == "paper":
            loading = own if own is not None else even if majority is None else geometric_loading(plex)
            covariate = np.zeros(len(plex.protein)) if is_modified else _paper_covariate(plex, quant)
            scaled.append(Scaled(plex, loading, covariate))
            continue
        # The background is made of the majority, whichever proteins the channels are normalised to.
        background = next(each for each in (majority, own, even) if each is not None)
        profiles = protein_profiles(plex, background, subtract_background=quant.subtract_background)
        if own is None:
            loaded.append(Loaded(profiles, 0.0, _UNNORMALISED_SD_LOG2 if majority is None else 0.0))
        else:
            variance = profiles.proteins.variance[np.isin(profiles.protein, named)].mean(axis=1)
            loaded.append(
                Loaded(profiles, np.log2(own / background), float(np.sqrt(variance.mean() / len(variance))))
            )
    if quant.model == "paper":
        changes = paper_changes(scaled, contrasts, pool_variances=is_modified)
    else:
        by_majority = all(majority is not None and own is None for majority, own in loadings)
        changes = fold_changes(loaded, contrasts, most_are_unchanged=by_majority)
    flags = [any(map(is_contaminant, group.split(";"))) for group in units["protein"]]
    described = units.drop("id").with_columns(is_contaminant=pl.Series(flags, dtype=pl.Boolean))[
        changes["protein"]
    ]
    return described.select(keys).hstack(changes.drop("protein")).hstack(described.drop(keys))


def _tidy(changes: pl.DataFrame) -> pl.DataFrame:
    tiny = cs.ends_with("p_value", "q_value")
    return changes.with_columns(
        (cs.float() - tiny).round(5).fill_nan(None), tiny.clip(1e-300).round_sig_figs(6)
    )


def protein_changes(mixes: Sequence[Mix], inputs: Inputs, alerts: list[Alert]) -> Changes:
    """Raises `UserError` if the proteins to normalise to, or the paper's covariate, are not in the data."""
    quant, contrasts = inputs.settings.quant, chosen_contrasts(mixes, inputs)
    plain, enriched = ([mix for mix in mixes if mix.is_enriched == wanted] for wanted in (False, True))
    proteins = _fit(plain, ["protein"], contrasts, quant, alerts)
    estimated = set(proteins.select("condition", "reference").unique().iter_rows())
    if plain and (unmet := [":".join(contrast) for contrast in contrasts if contrast not in estimated]):
        message = (
            f"No fold changes for {', '.join(unmet)}: no plex, or bridge between plexes, has both conditions."
        )
        alerts.append(
            Alert("warning", "contrast", message, "Check the contrasts, the reference and the sample sheet.")
        )
    if not enriched:
        return Changes(_tidy(proteins), None)
    peptides = _fit(enriched, ["protein", "peptide"], contrasts, quant, alerts).drop("n_peptides")
    return Changes(_tidy(proteins), _tidy(against_protein(peptides, proteins)))
