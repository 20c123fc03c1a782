"""The settings together with the files that they name, read and checked before any scan is taken."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.instruments import Instrument, find_instrument
from mzpilot.domain.lot import LotSheet
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.samples import SampleSheet
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.files import read_text
from mzpilot.transitions.targets import Target, find_targets


@dataclass(frozen=True)
class Inputs:
    settings: Settings
    proteome: Proteome | None = None
    samples: SampleSheet | None = None
    lot: LotSheet | None = None
    targets: list[Target] | None = None
    contrasts: tuple[tuple[str, str], ...] = ()

    @property
    def instrument(self) -> Instrument:
        return find_instrument(self.settings.assay.instrument)

    @classmethod
    def load(cls, settings: Settings) -> "Inputs":
        settings.check()
        proteome = read_fasta(Path(settings.search.fasta)) if settings.search.fasta else None
        samples = lot = targets = None
        # The table reader is slow to import, and most runs need none.
        if settings.quant.samples:
            from mzpilot.formats.samples import read_sample_sheet

            samples = read_sample_sheet(Path(settings.quant.samples))
        if settings.quant.lot:
            from mzpilot.formats.lot import read_lot_sheet

            lot = read_lot_sheet(Path(settings.quant.lot))
        if settings.assay.targets and proteome:
            from mzpilot.formats.targets import read_targets

            targets = find_targets(read_targets(Path(settings.assay.targets)), proteome)
        contrasts = [_contrast(text, samples) for text in settings.quant.contrasts]
        return cls(settings, proteome, samples, lot, targets, tuple(dict.fromkeys(contrasts)))

    def files(self) -> list[Path]:
        settings = self.settings
        names = settings.search.fasta, settings.quant.samples, settings.quant.lot, settings.assay.targets
        return [Path(name) for name in names if name]

    def analysis_fingerprint(self) -> dict[str, object]:
        """Everything that shapes a run's own tables. Files count by their content, so they can be moved."""
        sections = msgspec.to_builtins(
            {name: getattr(self.settings, name) for name in ("search", "quant", "agc")}
        )
        values = {key: value for section in sections.values() for key, value in section.items()}
        del values["max_memory_gb"]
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
            values[key] = values[key] and hashlib.sha256(read_text(Path(values[key])).encode()).hexdigest()
        return msgspec.json.decode(msgspec.json.encode(values))  # as it will read back


def _contrast(text: str, samples: SampleSheet | None) -> tuple[str, str]:
    known = list(
        samples.conditions
        if samples
        else dict.fromkeys(name for kit in KITS.values() for name in kit.channels)
    )
    spelled = {condition.lower(): condition for condition in known}
    names = [name.strip() for name in text.split(":")]
    for name in names:
        if name.lower() not in spelled:
            choices = (
                f"The sample sheet has: {', '.join(known)}."
                if samples
                else "Without --samples, name channels, as in 127N:126."
            )
            raise UserError(f"The contrast {text} names the condition {name!r}, which is unknown. {choices}")
    condition, reference = (spelled[name.lower()] for name in names)
    if condition == reference:
        raise UserError(f"The contrast {text} compares a condition with itself. Name two different ones.")
    return condition, reference
