"""What is in each channel of each plex, and which runs measure it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from mzpilot.chemistry.kits import Kit
from mzpilot.domain.channels import channel_among
from mzpilot.errors import UserError

_FILE_ENDING = re.compile(r"(\.(raw|mzml|mzxml|mgf|ms2|d|wiff|tsv|csv|txt))?(\.gz)?$", re.IGNORECASE)


def run_name(file: str) -> str:
    """A file's name without its folder and ending, on whichever system it was written."""
    return _FILE_ENDING.sub("", re.split(r"[\\/]", file.strip())[-1], count=1)


@dataclass(frozen=True)
class ChannelSample:
    """Channels with the same condition and replicate hold the same biological sample, in any plex."""

    condition: str
    replicate: str
    is_empty: bool = False
    is_bridge: bool = False
    name: str = ""


@dataclass(frozen=True)
class RunEntry:
    pattern: str  # a run's name, in which * stands for anything
    plex: str
    technical_repeat: str = ""  # of the whole plex
    is_enriched: bool = False  # for modified peptides


@dataclass(frozen=True)
class SampleSheet:
    # By plex, then by channel: a name from `channel_name`, or a position in the kit counted from 1.
    plexes: Mapping[str, Mapping[str, ChannelSample]]
    runs: tuple[RunEntry, ...] = ()
    source: str = field(default="The sample sheet", compare=False)

    @property
    def conditions(self) -> tuple[str, ...]:
        """In the sheet's order, with bridges last."""
        samples = [sample for plex in self.plexes.values() for sample in plex.values() if not sample.is_empty]
        ordered = sorted(samples, key=lambda sample: sample.is_bridge)
        return tuple(dict.fromkeys(sample.condition for sample in ordered))

    @property
    def bridges(self) -> frozenset[str]:
        """The conditions that only bridge channels have."""
        samples = [sample for plex in self.plexes.values() for sample in plex.values()]
        return frozenset(self.conditions) - {sample.condition for sample in samples if not sample.is_bridge}

    def entry_of(self, run: str) -> RunEntry:
        """By the run's own name, then by a pattern, then by a plex's name within the run's."""
        name = run_name(run).casefold()
        for found in (
            [entry for entry in self.runs if entry.pattern.casefold() == name],
            [entry for entry in self.runs if fnmatchcase(name, entry.pattern.casefold().replace("[", "[[]"))],
            [RunEntry(run, plex) for plex in self.plexes if plex.casefold() == name],
            [RunEntry(run, plex) for plex in self.plexes if not self.runs and self._is_named(plex, name)],
        ):
            plexes = list(dict.fromkeys(entry.plex for entry in found))
            if len(plexes) == 1:
                return found[0]
            if plexes:
                raise UserError(
                    f"{self.source}: the run {run} fits the plexes {' and '.join(plexes)}. Give its whole "
                    "name in a 'run' column."
                )
        known = [entry.pattern for entry in self.runs] or list(self.plexes)
        raise UserError(
            f"{self.source} does not say which plex the run {run} belongs to; it has "
            f"{', '.join(known[:12])}. Add a row with that name under 'run', and its plex."
        )

    def plex_of(self, run: str) -> str:
        return self.entry_of(run).plex

    def layout(self, plex: str, kit: Kit) -> tuple[ChannelSample | None, ...]:
        """The sample in each channel of the kit; None where the sheet does not list the channel."""
        positions = {str(place): name for place, name in enumerate(kit.channels, 1)}
        placed: dict[str, ChannelSample] = {}
        for name, sample in self.plexes[plex].items():
            channel = positions.get(name) or channel_among(name, kit.channels)
            if not channel and sample.is_empty:
                continue
            if not channel or channel in placed:
                raise UserError(
                    f"{self.source} lists the channel {name}, which is not one of its own in {kit.name} "
                    f"({', '.join(kit.channels)}). Correct the sheet, or declare the kit with --tags."
                )
            placed[channel] = sample
        return tuple(placed.get(name) for name in kit.channels)

    def _is_named(self, plex: str, run: str) -> bool:
        # A bare number or letter could as well be a fraction's, so it needs a word before it.
        word = r"(plex|set|mix|mixture|batch)[ _-]?0*" if plex.isdigit() or len(plex) == 1 else ""
        pattern = rf"(?<![a-z0-9]){word}{re.escape(plex.casefold())}(?![a-z0-9])"
        return len(self.plexes) == 1 or bool(re.search(pattern, run))
