"""Labelled sequences to train class models on: the public sets, or a lab's table."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from mzpilot.domain.class_tasks import TASKS
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.files import read_bytes
from mzpilot.formats.tables import read_table
from mzpilot.models.card import Source
from mzpilot.models.classes.examples import TEST, Labelled
from mzpilot.models.measurements import FOLDS, fold

_TMBED = "TMbed (OPM, UniProt, SignalP 6), github.com/BernhoferM/TMbed", "Apache-2.0"
_DEEP_LOC = "DeepLoc 1, github.com/HannesStark/protein-localization", "MIT"
_SCOP40 = "SCOP40, github.com/rcedgar/null_model2"
_VFDB = "VFDB, github.com/tseemann/abricate"
PUBLIC_SETS = {
    "alpha-beta": Source("tm_alpha_beta", *_TMBED),
    "transmembrane": Source("transmembrane_soluble", *_TMBED),
    "membrane": Source("membrane_soluble", *_DEEP_LOC),
    "multi-pass": Source("tm_single_multi", *_TMBED),
    "disorder": Source(
        "disorder_regions", f"DisProt, github.com/Intrinsically-Disordered/TBD; {_SCOP40}", "MIT; GPL-3.0"
    ),
    "nucleus": Source("cytosol_nucleus", *_DEEP_LOC),
    "phylum": Source("phylum_virulence", _VFDB, "GPL-2.0"),
    "scop": Source("scop_class_scop40", _SCOP40, "GPL-3.0"),
    "function": Source("function_virulence", f"{_VFDB}; labelled by keywords", "GPL-2.0"),
}
_DOUBTS = {"function": "its labels come from keywords, and its test proteins have relatives in training"}
_LABEL, _SEQUENCE = ("label", "class"), ("sequence", "seq")
_MAX_CLASSES = 20


def _folds(splits: list[str], sequences: list[str]) -> np.ndarray:
    """`test` is never learned from, and other names keep their proteins together. The rest go by sequence."""
    groups = sorted(set(splits) - {"", "train", "test"})
    named = {group: place % FOLDS for place, group in enumerate(groups)} | {"test": TEST}
    return np.array([named.get(split, own) for split, own in zip(splits, fold(sequences), strict=True)])


def read_labelled(path: Path, task: str, source: Source | None = None) -> Labelled:
    """A table with `label` and `sequence`, and perhaps `split`. A sequence that is repeated counts once."""
    table = read_table(path, [_LABEL, _SEQUENCE])
    sequences = ["".join(cell.split()).upper().rstrip("*") for cell in table.text(_SEQUENCE)]
    labels = [cell.lower() for cell in table.text(_LABEL)]
    table.check(
        _SEQUENCE, np.array([each.isascii() and each.isalpha() for each in sequences]), "letters only"
    )
    table.check(_LABEL, np.array([bool(label) for label in labels]), "the name of a class")
    first: dict[str, int] = {}
    for row, sequence in enumerate(sequences):
        if labels[first.setdefault(sequence, row)] != labels[row]:
            line = table.lines[first[sequence]]
            raise table.error(row, f"this sequence has another label on line {line}. Keep only one.")
    classes = tuple(sorted(set(labels)))
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise UserError(f"{path} has {len(classes)} different labels. Give from 2 to {_MAX_CLASSES} classes.")
    if task in TASKS and set(classes) == set(TASKS[task].classes):
        classes = TASKS[task].classes
    splits = [cell.lower() for cell in table.text(("split", "fold"), optional=True)]
    return Labelled(
        task,
        classes,
        Proteome.from_entries(zip(labels, sequences, strict=True)),
        np.array([classes.index(label) for label in labels]),
        _folds(splits, sequences),
        replace(source or Source(path.name), sha256=hashlib.sha256(read_bytes(path)).hexdigest()),
    ).take(np.array(list(first.values())))


def public_set(folder: Path, task: str) -> Labelled:
    source = PUBLIC_SETS[task]
    data = read_labelled(folder / "protein-classes" / f"{source.name}.tsv.gz", task, source)
    return dataclasses.replace(data, doubt=_DOUBTS.get(task, ""))


def related_set(folder: Path, task: str) -> Labelled | None:
    """More proteins with nearly the same two classes, for the one task whose own are few."""
    return public_set(folder, "transmembrane") if task == "membrane" else None
