"""Fold changes of proteins and modified peptides, by the chosen model and normalisation."""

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
from mzpilot.quant.changes import background_changes
from mzpilot.quant.compms import Scaled, paper_changes, paper_loading
from mzpilot.quant.composition import Floats
from mzpilot.quant.estimates import Contrast
from mzpilot.quant.fusion import unfuse
from mzpilot.quant.loading import MIN_PROTEINS_TO_NORMALISE, Loading, find_loading
from mzpilot.quant.modified import against_protein
from mzpilot.quant.plex import Plex
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.plexes import Mix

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
        f"The reporters {fused} fuse in strong scans. In {unfused.doubt.any(axis=1).mean():.0%} of scans, "
        "their split is taken from weaker ones, which widens their intervals."
    )
    alerts.append(Alert("note", "fused-reporters", message, "Lower the AGC target."))
    return replace(plex, signal=unfused.signal, doubt=unfused.doubt)


def _named_ids(units: pl.DataFrame, names: Sequence[str]) -> np.ndarray:
    """P02769 and ALBU_BOVIN both find sp|P02769|ALBU_BOVIN, also within a group."""
    wanted = {name.casefold() for name in names}
    is_named = [
        not wanted.isdisjoint((group, *group.split(";"), *re.split("[;|]", group)))
        for group in map(str.casefold, units["protein"])
    ]
    return units["id"].to_numpy()[np.array(is_named, bool)]


def _loading(mix: Mix, plex: Plex, units: pl.DataFrame, quant: QuantSettings) -> Loading:
    if not quant.normalize:
        return Loading()
    if not quant.normalize_to:
        return find_loading(plex)
    is_named = np.isin(plex.protein[plex.proteins.starts], _named_ids(units, quant.normalize_to))
    if not is_named.any():
        raise UserError(
            f"None of the proteins to normalise to ({', '.join(quant.normalize_to[:5])}) is quantified"
            f"{f' in plex {mix.name}' if mix.name else ''}. Name them as the table does, such as "
            f"{mix.psms['protein'][0]}."
        )
    return find_loading(plex, is_named)


def _paper_covariate(plex: Plex, covariate: str) -> Floats:
    own, specificity = plex.covariates["covariate"], plex.covariates["isolation_specificity"]
    if covariate == "none":
        return np.zeros(len(own))
    if covariate == "ssn":
        return np.where(np.isnan(own), plex.signal.sum(axis=1), own.clip(0))
    if np.isnan(specificity).all():
        raise UserError("These PSMs have no isolation specificity. Choose the covariate ssn or none.")
    return np.nan_to_num(specificity, nan=np.nanmedian(specificity)).clip(0)


class _Units:
    """What is quantified in some plexes: proteins, or modified peptides, as told apart by `keys`."""

    def __init__(self, mixes: Sequence[Mix], keys: list[str], quant: QuantSettings, alerts: list[Alert]):
        self._keys, self._quant = keys, quant
        empty = pl.DataFrame(schema=dict.fromkeys([*keys, "sequence"], pl.String))
        listed = pl.concat([empty, *(mix.psms.select(empty.columns) for mix in mixes)])
        n_peptides = pl.col("sequence").filter(pl.col("sequence") != "").n_unique().replace(0, None)
        table = listed.group_by(keys).agg(n_peptides=n_peptides.cast(pl.Int64)).sort(keys)
        self.table = table.with_columns(id=pl.int_range(pl.len()))
        self.plexes = [_plex(mix, self.table, quant, alerts) for mix in mixes]

    def changes(self, loadings: Sequence[Loading], contrasts: list[Contrast]) -> pl.DataFrame:
        quant, is_modified = self._quant, "peptide" in self._keys
        pairs = list(zip(self.plexes, loadings, strict=True))
        if quant.model == "paper":
            scaled = [
                Scaled(
                    plex,
                    paper_loading(plex, loading),
                    _paper_covariate(plex, "none" if is_modified else quant.covariate),
                )
                for plex, loading in pairs
            ]
            changes = paper_changes(scaled, contrasts, pool_variances=is_modified)
        else:
            changes = background_changes(pairs, contrasts, subtract_background=quant.subtract_background)
        flags = [any(map(is_contaminant, group.split(";"))) for group in self.table["protein"]]
        units = self.table.drop("id").with_columns(is_contaminant=pl.Series(flags, dtype=pl.Boolean))
        units = units[changes["protein"]]
        return units.select(self._keys).hstack(changes.drop("protein")).hstack(units.drop(self._keys))


def _tidy(changes: pl.DataFrame) -> pl.DataFrame:
    tiny = cs.ends_with("p_value", "q_value")
    return changes.with_columns(
        (cs.float() - tiny).round(5).fill_nan(None), tiny.clip(1e-300).round_sig_figs(6)
    )


def protein_changes(mixes: Sequence[Mix], inputs: Inputs, alerts: list[Alert]) -> Changes:
    """Raises `UserError` if the proteins to normalise to, or the paper's covariate, are not in the data."""
    quant, contrasts = inputs.settings.quant, chosen_contrasts(mixes, inputs)
    plain, enriched = ([mix for mix in mixes if mix.is_enriched == wanted] for wanted in (False, True))
    units = _Units(plain, ["protein"], quant, alerts)
    loadings = [
        _loading(mix, plex, units.table, quant) for mix, plex in zip(plain, units.plexes, strict=True)
    ]
    proteins, modified = units.changes(loadings, contrasts), None
    estimated = set(proteins.select("condition", "reference").unique().iter_rows())
    if plain and (unmet := [":".join(contrast) for contrast in contrasts if contrast not in estimated]):
        message = f"No fold changes for {', '.join(unmet)}: no plex, or bridge, has both conditions."
        alerts.append(Alert("warning", "contrast", message, "Check the contrasts and the sample sheet."))
    if enriched:
        units = _Units(enriched, ["protein", "peptide"], quant, alerts)
        # Enriched from the same labelled mix, they have its loading, even if most of them change.
        known = {(mix.name, *mix.samples.items()): each for mix, each in zip(plain, loadings, strict=True)}
        own = [
            known.get((mix.name, *mix.samples.items())) or _loading(mix, plex, units.table, quant)
            for mix, plex in zip(enriched, units.plexes, strict=True)
        ]
        modified, loadings = _tidy(against_protein(units.changes(own, contrasts), proteins)), loadings + own
    if quant.normalize and not all(loading.is_known for loading in loadings):
        message = f"Channels are not normalised in a plex with under {MIN_PROTEINS_TO_NORMALISE} proteins."
        alerts.append(Alert("note", "not-normalised", message, "Name unchanged proteins to normalise to."))
    return Changes(_tidy(proteins), modified)
