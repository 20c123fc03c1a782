"""The flags that several commands share."""

import glob
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mzpilot.cli.terminal import note

if TYPE_CHECKING:
    from mzpilot.domain.settings import Settings


@Parameter(name="*")
@dataclass(kw_only=True)
class SearchFlags:
    fasta: str | None = None
    """The proteins to search, plain or gzipped."""
    tags: str | None = None
    """auto (default), tmt6, tmt10, tmt11, tmtpro16, tmtpro18, tmtpro32, tmtpro35, itraq4, itraq8 or none."""
    fixed_mods: Annotated[list[str] | None, Parameter(name="--fixed-mod")] = None
    """Such as C=45.987721; repeat for more. The tag is added for you. By default Cys is carbamidomethyl."""
    variable_mods: Annotated[list[str] | None, Parameter(name="--variable-mod")] = None
    """Such as STY=Phospho; repeat for more. Replaces the defaults, M=Oxidation and protein-n-term=Acetyl."""
    protease: str | None = None
    """The enzyme of the digest; by default trypsin."""
    missed_cleavages: int | None = None
    """The most in one peptide; by default 2."""
    precursor_tolerance: str | None = None
    """Such as 20ppm. By default it follows the analyser."""
    fragment_tolerance: str | None = None
    """Such as 0.4Da. By default it follows the analyser."""
    config: Path | None = None
    """The settings file; by default mzpilot.toml, if this folder has one."""

    def settings(self, **more: object) -> "Settings":
        from mzpilot.formats.settings_file import load_settings

        overrides = asdict(self) | more
        del overrides["config"]
        return load_settings(settings_path(self.config), overrides)


@Parameter(name="*")
@dataclass(kw_only=True)
class DaemonFlags(SearchFlags):
    out: str | None = None
    """The experiment's folder."""
    samples: str | None = None
    """The sample sheet: channel, condition and replicate or, for MRM and PRM, file, class, batch and type."""
    lot: str | None = None
    """The reagent lot's impurity sheet."""
    contrasts: Annotated[list[str] | None, Parameter(name="--contrast")] = None
    """Such as treated:control; repeat for more. By default each condition is compared with the first."""
    reference: str | None = None
    """The condition or channel that the others are compared with."""
    normalize_to: list[str] | None = None
    """A protein known not to change, to equalise the channels on; repeat for more."""
    normalize: Annotated[bool | None, Parameter(negative="--no-normalize")] = None
    """Equalise channels on the unchanged majority, unless told not to."""
    min_average_sn: float | None = None
    """Leave out PSMs whose reporter signal-to-noise, averaged over the channels, is lower; such as 10."""
    min_isolation_specificity: float | None = None
    """Leave out PSMs whose precursor is less pure, from 0 to 1; by default 0.5."""
    targets: str | None = None
    """Proteins or peptides for the list, one a line. Without it the convincing hits are taken."""
    locked_assay: Annotated[str | None, Parameter(name="--assay")] = None
    """The assay or transition list that MRM and PRM runs follow. Only its windows are refreshed."""
    panel: str | None = None
    """A locked panel, which scores each sample. Without --assay, the panel's own assay is kept."""
    instrument: str | None = None
    """Whose list to write, such as altis (the default) or exploris."""
    purified_protein: str | None = None
    """Each run is one protein's digest: classify it by this task, such as transmembrane or chain."""
    listen: str | None = None
    """The daemon's address. Beyond this PC, `serve` needs --keys."""


def settings_path(config: Path | None = None, *, announce: bool = True) -> Path | None:
    from mzpilot.formats.settings_file import SETTINGS_FILE

    if config is None and SETTINGS_FILE.is_file():
        if announce:
            note(f"Using the settings in {SETTINGS_FILE}.")
        return SETTINGS_FILE
    return config


def daemon_address(to: str | None) -> str:
    """Where a client finds the daemon: as told, or where this folder's settings have it listen."""
    from mzpilot.formats.settings_file import load_settings
    from mzpilot.streaming.address import DEFAULT_ADDRESS

    return to or load_settings(settings_path(announce=False), {}).daemon.listen or DEFAULT_ADDRESS


def expanded(paths: list[Path]) -> list[Path]:
    """Wildcards as the files that they match, in order of name. Windows shells leave that to the program."""
    from mzpilot.formats.run_order import by_name

    found: list[Path] = []
    for path in paths:
        matches = [] if path.exists() else glob.glob(str(path).replace("[", "[[]"))  # noqa: PTH207
        found += by_name(map(Path, matches)) or [path]
    return found
