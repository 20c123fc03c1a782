"""What `design --from` takes from an experiment: its hits, its evidence and the settings of its search."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.domain.observations import Observations
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text
from mzpilot.formats.observations import experiment_observations
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.formats.peptide_tables import is_trusted, open_results
from mzpilot.formats.tables import read_table
from mzpilot.transitions.hits import convincing_hits, hit_targets
from mzpilot.transitions.lookup import isobaric
from mzpilot.transitions.targets import Target
from mzpilot.workflows.assays.inputs import without_tags
from mzpilot.workflows.inputs import Inputs

_RECORD = "experiment.json"


def _stored(path: Path, *keys: str) -> dict:
    try:
        found = msgspec.json.decode(read_text(path))
        for key in keys:
            found = found[key]
        return dict(found)
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{path} is damaged, or from another version. Analyse the run again.") from None


def _spelled(search: SearchSettings) -> list[str]:
    return sorted(f"{rule.residues or rule.site}={rule.mass:.4f}" for rule in without_tags(search))


@dataclass(frozen=True)
class Experiment:
    changes: Path  # the table of proteins, which a cohort's folder lacks
    folder: Path | None
    search: SearchSettings | None  # if its runs were searched

    @classmethod
    def at(cls, path: Path) -> "Experiment":
        """From an output folder, or a table of changes. A table in an output folder has its evidence."""
        if not path.exists():
            raise UserError(f"Cannot open {path}. Give --from a run's --out folder, or quantify's table.")
        if path.is_dir():
            return cls(path / "proteins.tsv", path, _search_of(path))
        if (path.parent / _RECORD).is_file():
            return cls(path, path.parent, _search_of(path.parent))
        return cls(path, None, None)

    def completed(self, settings: Settings) -> Settings:
        """The settings, with the experiment's FASTA file and fixed modifications unless they name any."""
        if not self.search:
            return settings
        own, known = settings.search, self.search
        if not own.fasta and not Path(known.fasta or "").is_file():
            raise UserError(
                f"{self.folder} was searched with {known.fasta}, which is not there now. "
                "Give it with --fasta."
            )
        untagged = [text for text in known.fixed_mods if ModificationRule.parse(text) in without_tags(known)]
        search = msgspec.structs.replace(
            own, fasta=own.fasta or known.fasta, fixed_mods=own.fixed_mods or tuple(untagged)
        )
        return msgspec.structs.replace(settings, search=search)

    def notes(self, settings: Settings, proteome: Proteome, has_cysteine: bool) -> list[str]:
        """Where the design's settings differ from the experiment's, or from the usual, or may do so."""
        if not self.search or not self.folder:
            doubt = (
                f"{self.changes if not self.folder else self.folder} does not say how Cys was alkylated, "
                "so it is taken as carbamidomethyl. If it is not, give --fixed-mod."
            )
            return [doubt] * (has_cysteine and not settings.search.fixed_mods)
        notes, own, theirs = [], _spelled(settings.search), _spelled(self.search)
        if own != theirs:
            notes.append(
                f"The assay has the fixed modifications {', '.join(own)}, but {self.folder} was searched "
                f"with {', '.join(theirs)}. For samples prepared in that way, leave out --fixed-mod."
            )
        elif own != _spelled(SearchSettings()):
            notes.append(f"The fixed modifications are those of {self.folder}: {', '.join(own)}.")
        record = self.folder / _RECORD
        proteins = Inputs(Settings(), proteome).analysis_fingerprint()["fasta"]
        if record.is_file() and _stored(record, "analysis").get("fasta") != proteins:
            notes.append(
                f"{settings.search.fasta} holds other proteins than {self.folder} was searched with. "
                "Peptides are unique only among these."
            )
        return notes

    def hits(self, proteome: Proteome) -> list[Target]:
        if not self.changes.is_file():
            raise UserError(
                f"{self.folder} has no proteins.tsv. Name the --out folder of a run with a FASTA file, "
                "or quantify's table."
            )
        numbers = ("lower95", "upper95", "q_value", "n_peptides")
        table = read_table(self.changes, ["protein", *numbers])
        is_contaminant = [cell.lower() == "true" for cell in table.text("is_contaminant", optional=True)]
        changes = pl.DataFrame(
            [
                pl.Series("protein", table.text("protein"), pl.String),
                pl.Series("is_contaminant", is_contaminant, pl.Boolean),
                *(
                    pl.Series(name, table.numbers(name, optional=True)).fill_nan(None)
                    for name in (*numbers, "n_psms")
                ),
            ]
        )
        # A table that was made from PSMs without sequences counts no peptides.
        changes = changes.with_columns(n_peptides=pl.coalesce("n_peptides", "n_psms"))
        return hit_targets(convincing_hits(changes)["protein"].to_list(), proteome)

    def observations(self) -> list[Observations]:
        return experiment_observations(self.folder) if self.folder else []

    def identified(self) -> set[str]:
        """Bare sequences, with I as L."""
        texts: set[str] = set()
        for path in [*self.folder.glob("psms.tsv"), *self.folder.glob("*/psms.tsv")] if self.folder else ():
            table = open_results(path)
            texts.update(
                text for text, keep in zip(table.text("peptide"), is_trusted(table), strict=True) if keep
            )
        return {isobaric(parse_notation(text).sequence) for text in texts}


def _search_of(folder: Path) -> SearchSettings | None:
    """All runs of a folder share their search. Its FASTA file is looked for from where they were started."""
    summaries = [*folder.glob("summary.json"), *sorted(folder.glob("*/summary.json"))]
    if not summaries:
        return None
    search = _stored(summaries[0], "settings", "search")
    if not search.get("fasta"):
        return None
    places = [start / search["fasta"] for start in (*folder.resolve().parents, folder, Path())]
    fasta = next((str(place) for place in places if place.is_file()), search["fasta"])
    return SearchSettings(fasta=fasta, fixed_mods=tuple(search.get("fixed_mods", ())))
