"""What the `[assay]` settings name, loaded for the designer: models, a library, pins and a panel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from mzpilot.chemistry.kits import KITS
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.domain.observations import Ion
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.errors import UserError
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.models.charge import ChargeModel
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.response import ResponseModel
from mzpilot.models.retention import RetentionModel
from mzpilot.transitions.candidates import Models
from mzpilot.transitions.design import Designer
from mzpilot.transitions.evidence import Library
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.lookup import SequenceLookup
from mzpilot.transitions.targets import Pin, Target, find_targets

_SAME_TAG_DA = 0.02
_TRANSITIONS_TO_CONFIRM = 3  # a panel's own assay adds to its transitions only up to this many


def without_tags(search: SearchSettings) -> list[ModificationRule]:
    """A user may have given the tag as a fixed modification. The assay is for peptides without it."""
    return [
        rule
        for rule in search.fixed_rules
        if all(abs(rule.mass - kit.tag_mass) > _SAME_TAG_DA for kit in KITS.values())
    ]


def load_library(path: Path, fixed: Sequence[ModificationRule]) -> tuple[Library, list[str]]:
    """A spectral library by light peptide, and notes on how it was read."""
    from mzpilot.formats.libraries import read_library

    read = read_library(path, fixed)
    light = {text: str(light_form(parse_notation(text))) for text in read.table["peptide"].unique()}
    spectra: dict[str, dict[int, dict[Ion, float]]] = defaultdict(lambda: defaultdict(dict))
    times: dict[str, float] = {}
    columns = ("peptide", "charge", "rt", "intensity", "ion_type", "ordinal", "fragment_charge")
    for text, charge, time, intensity, *ion in read.table.select(columns).iter_rows():
        spectra[light[text]][charge].setdefault(Ion(*ion), intensity)
        if time is not None:
            times.setdefault(light[text], time)
    return Library(dict(spectra), times), list(read.notes)


def panel_targets(path: Path, proteome: Proteome) -> tuple[list[Target], bool]:
    """A panel's markers and normalisers, with its transitions pinned; and whether it needs heavy partners."""
    from mzpilot.models.panel.locked import LockedPanel

    panel, pins = LockedPanel.load(path), []
    for analyte in panel.transitions:
        if not analyte.peptide:
            raise UserError(
                f"{path} knows a transition of {analyte.protein} only by its m/z. "
                "Run the cohort with the assay that the panel was discovered with."
            )
        ion = Ion.named(analyte.fragment, analyte.product_charge or 1)
        mz = (
            (analyte.precursor_mz, analyte.product_mz)
            if analyte.precursor_mz and analyte.product_mz
            else None
        )
        if analyte.fragment and not ion and not mz:
            raise UserError(
                f"{path} needs {analyte.fragment} of {analyte.peptide}, which is no plain b or y ion."
            )
        charge = analyte.precursor_charge or (ion.charge + 1 if ion and ion.charge > 2 else None)
        pins.append(Pin(parse_notation(analyte.peptide), charge, (ion,) if ion else (), mz, analyte.protein))
    owners = SequenceLookup(proteome).owners([pin.peptide.sequence for pin in pins])
    pinned = [Target(proteins, pin) for proteins, pin in zip(owners, pins, strict=True)]
    covered = {pin.protein for pin in pins}
    bare = [name for name in (*panel.proteins, *panel.normalisers) if name not in covered]
    whole = [replace(target, is_required=True) for target in find_targets(bare, proteome)] if bare else []
    return pinned + whole, panel.needs_heavy


def _pinned_targets(texts: Sequence[str], proteome: Proteome) -> list[Target]:
    targets = find_targets(texts, proteome) if texts else []
    if proteins := [target.name(proteome) for target in targets if not target.pin]:
        raise UserError(
            f"Only peptides can be pinned, not {', '.join(proteins)}. Give proteins with --targets."
        )
    return targets


def load_designer(
    settings: Settings, proteome: Proteome, targets: Sequence[Target] = ()
) -> tuple[Designer, list[Target], list[str]]:
    """A designer; the targets, with those of any panel and pins; and notes on the inputs."""
    assay, fixed = settings.assay, without_tags(settings.search)

    def path(text: str | None) -> Path | None:
        return Path(text) if text else None

    models = Models(
        ResponseModel.load(path(assay.response_model)),
        ChargeModel.load(path(assay.charge_model)),
        FragmentModel.load(path(assay.fragments_model)),
        RetentionModel.load(path(assay.retention_model)),
    )
    panel, needs_heavy = panel_targets(Path(assay.panel), proteome) if assay.panel else ([], False)
    library, notes = load_library(Path(assay.library), fixed) if assay.library else (None, [])
    if settings.search.protease.strip().lower() not in ("trypsin", "trypsin/p"):
        notes.append(
            f"The assay is for a tryptic digest, although the search is for {settings.search.protease}."
        )
    is_all_pinned = (
        panel and all(target.pin and target.pin.ions for target in panel) and not (targets or assay.pins)
    )
    if is_all_pinned and assay.transitions == AssaySettings().transitions:
        assay = msgspec.structs.replace(assay, transitions=_TRANSITIONS_TO_CONFIRM)
    designer = Designer(
        proteome, msgspec.structs.replace(assay, heavy=assay.heavy or needs_heavy), fixed, models, library
    )
    return designer, [*panel, *targets, *_pinned_targets(assay.pins, proteome)], notes
