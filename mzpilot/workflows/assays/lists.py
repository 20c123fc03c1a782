"""An assay's files for the instrument, in the form that the `[export]` settings ask for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from mzpilot.domain.assay import Assay, split_injections
from mzpilot.domain.instruments import Instrument
from mzpilot.domain.settings.export import ExportSettings
from mzpilot.export.options import ExportOptions
from mzpilot.export.write import injection_paths, method_suffix, rendered
from mzpilot.formats.files import remove, write_bytes


@dataclass(frozen=True)
class ListWriter:
    """Settings that the instrument or the template cannot meet raise `UserError` at once."""

    instrument: Instrument
    settings: ExportSettings

    def __post_init__(self) -> None:
        for suffix, options in self._forms((), {}):
            rendered((), self.instrument, Path(f"list{suffix}"), options)

    def _forms(self, assay: Assay, choices: Mapping[str, Any]) -> Iterator[tuple[str, ExportOptions]]:
        asked, plain = self.settings, ExportOptions(energies="keep", **choices)
        yield (
            method_suffix(self.instrument),
            replace(
                plain,
                template=Path(asked.template) if asked.template else None,
                triggered=asked.triggered and not _lacks_times(assay),
                primaries=asked.primaries,
            ),
        )
        if asked.xml:
            yield (
                ".xml",
                replace(
                    plain,
                    model=asked.xml_model,
                    experiment=asked.xml_experiment,
                    inclusion=asked.xml_inclusion,
                ),
            )

    def write(
        self, assay: Assay | None, folder: Path, stem: str, choices: Mapping[str, Any]
    ) -> tuple[list[Path], list[str]]:
        """A table for each injection, then any XML, and the notes on them. Former injections' are removed."""
        parts = [] if assay is None else split_injections(assay)
        contents, notes = {}, []
        paths = {
            suffix: injection_paths(folder / (stem + suffix), len(parts))
            for suffix, _ in self._forms((), choices)
        }
        for place, part in enumerate(parts):
            for suffix, options in self._forms(part, choices):
                path = paths[suffix][place]
                contents[path], more = rendered(part, self.instrument, path, options)
                notes += more
        if self.settings.triggered and any(map(_lacks_times, parts)):
            notes.append("The list is not triggered yet, since that needs retention times.")
        for path, content in contents.items():
            write_bytes(path, content)
        for suffix in {*paths, ".xml"}:  # XML that is no longer asked for would hold an older list
            for path in folder.glob(f"{stem}*{suffix}"):
                if re.fullmatch(rf"{stem}(_\d+of\d+)?", path.stem) and path not in contents:
                    remove(path)
        return sorted(contents, key=lambda path: path.suffix == ".xml"), list(dict.fromkeys(notes))

    def for_trials(self) -> "ListWriter":
        """For scouting and energy steps, which must record every transition throughout its window."""
        return replace(self, settings=msgspec.structs.replace(self.settings, triggered=False))


def _lacks_times(assay: Assay) -> bool:
    return bool(assay) and all(row.rt_min is None for row in assay)
