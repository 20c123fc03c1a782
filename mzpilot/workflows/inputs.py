"""The settings together with the files that they name, read and checked before any scan is taken."""

import codecs
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from mzpilot.domain.channels import channel_name
from mzpilot.domain.instruments import Instrument, find_instrument
from mzpilot.domain.lot import LotSheet
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.samples import SampleSheet
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.files import MAX_TEXT_BYTES, read_bytes
from mzpilot.transitions.targets import Target, find_targets

if TYPE_CHECKING:
    from mzpilot.formats.injection_sheet import InjectionSheet
    from mzpilot.models.panel.locked import LockedPanel


@dataclass(frozen=True)
class Inputs:
    settings: Settings
    proteome: Proteome | None = None
    samples: SampleSheet | None = None
    lot: LotSheet | None = None
    targets: list[Target] | None = None
    injections: "InjectionSheet | None" = None  # in place of `samples`, if the sheet is a targeted cohort's
    panel: "LockedPanel | None" = None

    @property
    def instrument(self) -> Instrument:
        return find_instrument(self.settings.assay.instrument)

    @classmethod
    def load(cls, settings: Settings) -> "Inputs":
        settings.check()
        proteome = read_fasta(Path(settings.search.fasta)) if settings.search.fasta else None
        samples = lot = targets = injections = panel = None
        # The table reader is slow to import, and most runs need none.
        if settings.quant.samples:
            from mzpilot.formats.injection_sheet import is_injection_sheet, read_injection_sheet
            from mzpilot.formats.samples import read_sample_sheet

            is_cohort = bool(settings.assay.locked_assay or settings.assay.panel)
            is_labelled = settings.quant.contrasts or settings.quant.lot
            if not is_labelled and is_injection_sheet(Path(settings.quant.samples), is_cohort):
                injections = read_injection_sheet(Path(settings.quant.samples))
            else:
                samples = read_sample_sheet(Path(settings.quant.samples))
        if settings.assay.panel:
            from mzpilot.models.panel.locked import LockedPanel

            panel = LockedPanel.load(settings.assay.panel)
        if settings.quant.lot:
            from mzpilot.formats.lot import read_lot_sheet

            lot = read_lot_sheet(Path(settings.quant.lot))
        if settings.assay.targets and proteome:
            from mzpilot.workflows.wanted import read_wanted

            targets = find_targets(read_wanted(Path(settings.assay.targets)), proteome)
        for contrast in settings.quant.contrasts:
            _check_contrast(contrast, samples)
        return cls(settings, proteome, samples, lot, targets, injections, panel)

    def files(self, with_changing: bool = False) -> list[Path]:
        """Those that are read once and, if asked, those read anew: a cohort's sheet and a list's template."""
        settings, assay = self.settings, self.settings.assay
        sheet = settings.quant.samples if with_changing or not self.injections else None
        names = (
            settings.search.fasta,
            sheet,
            settings.quant.lot,
            assay.targets,
            assay.library,
            assay.locked_assay,
            assay.panel,
            settings.export.template if with_changing else None,
        )
        return [Path(name) for name in names if name]

    def analysis_fingerprint(self) -> dict[str, object]:
        """Everything that shapes a run's own tables. Files count by their content, so they can be moved."""
        sections = msgspec.to_builtins(
            {name: getattr(self.settings, name) for name in ("search", "quant", "agc")}
        )
        values = {key: value for section in sections.values() for key, value in section.items()}
        del values["max_memory_gb"]
        values |= {
            key: getattr(self.settings.cohort, key) for key in ("match_tolerance_mz", "max_ion_ratio_change")
        }
        if self.injections:
            values["samples"] = None
        for key in ("fixed_mods", "variable_mods"):
            rules = getattr(self.settings.search, key.replace("mods", "rules"))
            values[key] = sorted(f"{rule.site}:{rule.residues}={rule.mass:.5f}" for rule in rules)
        if self.proteome:
            content = (
                ";".join(self.proteome.names).encode()
                + self.proteome.offsets.tobytes()
                + self.proteome.residues.tobytes()
            )
            values["fasta"] = hashlib.sha256(content).hexdigest()
        for key in ("samples", "lot"):
            content = read_bytes(Path(values[key]), MAX_TEXT_BYTES) if values[key] else b""
            values[key] = values[key] and hashlib.sha256(content.removeprefix(codecs.BOM_UTF8)).hexdigest()
        return msgspec.json.decode(msgspec.json.encode(values))  # as it will read back


def _check_contrast(text: str, samples: SampleSheet | None) -> None:
    """A mistake is better found now than after the run."""
    names = [name.strip() for name in text.split(":")]
    for name in names:
        if not channel_name(name) and not (
            samples and name.casefold() in map(str.casefold, samples.conditions)
        ):
            choices = (
                f"The sample sheet has: {', '.join(samples.conditions)}."
                if samples
                else "Without --samples, name channels, as in 127N:126."
            )
            raise UserError(f"The contrast {text} names the condition {name!r}, which is unknown. {choices}")
    if names[0].casefold() == names[1].casefold():
        raise UserError(f"The contrast {text} compares a condition with itself. Name two different ones.")
