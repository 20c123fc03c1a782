"""The public measurements that the shipped models learn from and are tested on, with their origins."""

import functools
from pathlib import Path

import polars as pl

from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.models.card import Source
from mzpilot.models.measurements import Candidates, Measured, ResponseSet, bare, fold
from mzpilot.models.training.examples import Listing

_PAN_HUMAN = "Pan-Human library, Rosenberger 2014"
_DEEP_PHOSPHO = "github.com/weizhenFrank/DeepPhospho", "MIT"
_PROTEOME_TOOLS = "ProteomeTools, github.com/wilhelm-lab/dlomix", "MIT"
_DEEP_LC_LICENCE = "Apache-2.0 (the repository); the study's authors keep the copyright"
SOURCES = {
    name: Source(name, origin, licence)
    for name, origin, licence in (
        ("yeast_cptac6", "CPTAC study 6, github.com/statOmics/MSqRobHurdlePaper", "GPL-2.0-or-later"),
        ("yeast_gianetto2016", "Giai Gianetto 2016, github.com/edyp-lab/DaparToolshedData", "GPL-2.0"),
        ("yeast_ramus2016", "Ramus 2016, github.com/edyp-lab/DaparToolshedData", "GPL-2.0"),
        ("human_ecoli_shen2018", "Shen 2018, PXD003881, github.com/statOmics/MSqRobSum", "Apache-2.0"),
        ("human_pnnl", "PNNL, github.com/pmartR/pmartRdata", "CC0"),
        ("human_plasma_overmyer2020", "Overmyer 2020, github.com/demar01/PeCorA", "GPL-2.0"),
        ("hye_swath_navarro2016", "LFQbench, Navarro 2016, github.com/ftwkoopmans/msdap", "GPL-3.0"),
        ("ecoli_ropers2021", "Ropers 2021, github.com/edyp-lab/Pirat", "GPL-2.0"),
        ("mouse_vilallongue2022", "Vilallongue 2022, github.com/TrEE-TIMC/Pirat_experiments", "none stated"),
        ("mouse_habowski2020", "Habowski 2020, github.com/TrEE-TIMC/Pirat_experiments", "none stated"),
        ("rpe1_dda_hcd", *_DEEP_PHOSPHO),
        ("rpe1_dia_hcd", *_DEEP_PHOSPHO),
        ("u2os_dia_hcd", *_DEEP_PHOSPHO),
        ("dilution_dia_hcd", *_DEEP_PHOSPHO),
        ("milk_velos_hcd", "github.com/pFindStudio/pDeep3", "Apache-2.0"),
        ("proteometools_hcd", *_PROTEOME_TOOLS),
        ("charge_panhuman", f"{_PAN_HUMAN}, github.com/lmsac/DeepDIA", "BSD-3-Clause"),
        ("panhuman_irt", f"{_PAN_HUMAN}, github.com/compomics/DeepLC", _DEEP_LC_LICENCE),
        ("proteometools_irt", *_PROTEOME_TOOLS),
        ("yeast_minutes", "Nagaraj 2012, github.com/compomics/DeepLC", _DEEP_LC_LICENCE),
        ("rpe1_irt", *_DEEP_PHOSPHO),
        ("mrmassaydb", "MRMAssayDB, github.com/uvic-proteincentre/MRMAssayDB", "Apache-2.0"),
    )
}
RESPONSE_SETS = tuple(SOURCES)[:10]
# A model predicts as for the first of its sets.
FRAGMENT_SETS = (
    "rpe1_dda_hcd",
    "rpe1_dia_hcd",
    "u2os_dia_hcd",
    "dilution_dia_hcd",
    "milk_velos_hcd",
    "proteometools_hcd",
)
RETENTION_SETS = ("panhuman_irt", "proteometools_irt", "yeast_minutes", "rpe1_irt")
# Unlike the library, these know of 4+.
SETS_WITH_CHARGES = (
    "ecoli_ropers2021",
    "mouse_vilallongue2022",
    "mouse_habowski2020",
    "hye_swath_navarro2016",
)
# Deep libraries: folder, name, organism, and the fewest peptides of a protein that count.
_LIBRARIES = (
    ("libraries", "charge_panhuman", "human", 4),
    ("retention", "proteometools_irt", "human", 3),
    ("retention", "rpe1_irt", "human", 3),
    ("retention", "yeast_minutes", "yeast", 4),
)
_LIBRARY_WORTH = 0.3
_ASSAY_ORGANISMS = {"Homo sapiens": "human", "Mus musculus": "mouse"}
_ASSAY_WORTH, _ASSAY_VOTES = 0.7, 2.0


def split(measured: Measured) -> tuple[Measured, Measured]:
    """The training and the test side. A sequence is on the same side in every set."""
    is_test = fold(measured.table.select(bare(pl.col("peptide"))).to_series()) == 0
    return measured.where(~is_test), measured.where(is_test)


class PublicData:
    """A folder with `peptides/`, `libraries/` and `retention/`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.candidates = functools.cache(self._candidates)

    def table(self, subfolder: str, name: str) -> Measured:
        path = self.folder / subfolder / f"{name}.tsv.gz"
        try:
            table = pl.read_csv(path.read_bytes(), separator="\t", infer_schema_length=None, quote_char=None)
        except (OSError, pl.exceptions.PolarsError):
            raise UserError(f"Cannot read {path}. Name the folder that holds the public data sets.") from None
        return Measured(SOURCES.get(name, Source(name)), table)

    def _candidates(self, *organisms: str) -> Candidates:
        proteomes = [
            read_fasta(self.folder / "peptides" / "fasta" / f"{name}.fasta.gz") for name in organisms
        ]
        entries = (
            (header, each.sequence(at)) for each in proteomes for at, header in enumerate(each.headers)
        )
        return Candidates(Proteome.from_entries(entries))

    def response(self, name: str) -> ResponseSet:
        measured = self.table("peptides/response", name)
        organisms = {name for names in measured.table["organism"].unique() for name in names.split(";")}
        return ResponseSet.match(measured, self.candidates(*sorted(organisms)))

    def _listed(self, measured: Measured, organism: str) -> ResponseSet:
        seen = Measured(measured.source, measured.table.select("peptide", intensity=1.0))
        return ResponseSet.match(seen, self.candidates(organism))

    def listings(self) -> list[Listing]:
        """Which of a protein's peptides deep libraries hold, and which ones labs have targeted."""
        libraries = [
            Listing(self._listed(self.table(subfolder, name), organism), _LIBRARY_WORTH, min_listed)
            for subfolder, name, organism, min_listed in _LIBRARIES
        ]
        portal, targeted = (
            self.table("peptides/assays", name) for name in ("cptac_assay_portal", "mrmassaydb")
        )
        assays = []
        for species, organism in _ASSAY_ORGANISMS.items():
            listed = self._listed(targeted.where(pl.col("organism") == species), organism)
            # The CPTAC portal is the benchmark, so nothing is learned from the assays of its proteins.
            rest = listed.apart_from([self._listed(portal, organism)])
            assays.append(Listing(rest, _ASSAY_WORTH, 1, _ASSAY_VOTES))
        return libraries + assays

    def fragments(self, name: str) -> Measured:
        return self.table("libraries", name)

    def retention(self, name: str) -> Measured:
        return self.table("retention", name)

    def charges(self) -> list[Measured]:
        library = self.table("libraries", "charge_panhuman")
        seen = [library.table.select("peptide", charge=each, share=f"seen_{each}") for each in (2, 3)]
        sets = [Measured(library.source, pl.concat(seen))]
        for name in SETS_WITH_CHARGES:
            measured = self.table("peptides/response", name)
            alkylated = pl.col("peptide").str.replace_all("C", "C[UNIMOD:4]", literal=True)
            sets.append(Measured(measured.source, measured.table.select(alkylated, "charge", share=1)))
        return sets
