"""The table of distinct peptides, sorted by mass.

It holds neither decoys, nor variable modifications, nor the isobaric tag: the scan for candidates adds those.
So it is small, and one table serves every kit and is ready before the kit is known.
"""

import contextlib
import hashlib
import mmap
import os
import shutil
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.proteases import digest, find_protease
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.errors import UserError
from mzpilot.formats.files import replacing
from mzpilot.kernels import cache_folder, kernel

INDEX_VERSION = 1
BUCKETS_PER_DA = 64
# `traits` packs what the scan filters on. Bits 0-25 tell which letters occur.
STARTS_PROTEIN = 1 << 26
LYSINE_SHIFT = 32
LENGTH_SHIFT = 40
MISSED_SHIFT = 48
HAS_NO_DECOY = 1 << 27  # its reversal is a target peptide

_BUILD_BYTES_PER_PEPTIDE = 130
_CACHED_INDEXES = 8
_I, _K, _L, _A = b"IKLA"


@dataclass(frozen=True)
class PeptideIndex:
    """One entry for each distinct peptide, with I and L taken as equal."""

    mass: NDArray[np.float64]  # with the fixed modifications of residues
    start: NDArray[np.uint32]  # in the proteome's residues
    traits: NDArray[np.int64]
    bucket_start: NDArray[np.int32]  # the first entry at or above each 1/BUCKETS_PER_DA of a dalton
    owners_span: NDArray[np.int32]  # for each entry, where its proteins begin and end in `owners`
    owners: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.mass)

    def lengths(self, entries: NDArray[np.integer]) -> NDArray[np.int64]:
        return self.traits[entries] >> LENGTH_SHIFT & 0xFF


def fixed_shifts(settings: SearchSettings) -> NDArray[np.float64]:
    """The fixed modification of each residue, by ASCII code."""
    shifts = np.zeros(256)
    for rule in settings.fixed_rules:
        shifts[list(rule.residues.encode())] = rule.mass
    return shifts


@kernel("void(ro(u1), ro(i8), ro(i4), ro(f8), f8[::1], i8[::1], u8[::1], u8[::1])")
def _describe(
    residues: NDArray,
    start: NDArray,
    length: NDArray,
    shifts: NDArray,
    mass: NDArray,
    traits: NDArray,
    identity: NDArray,
    decoy_identity: NDArray,
) -> None:
    prime = np.uint64(0x9E3779B97F4A7C15)
    for row in range(len(start)):
        first, last = start[row], start[row] + length[row] - 1
        forward = backward = np.uint64(length[row])
        for at in range(first, last + 1):
            code = residues[at]
            mirrored = code if at in (first, last) else residues[first + last - at]
            forward = (forward ^ (forward >> np.uint64(29))) * prime + np.uint64(_L if code == _I else code)
            backward = (backward ^ (backward >> np.uint64(29))) * prime + np.uint64(
                _L if mirrored == _I else mirrored
            )
            traits[row] = (traits[row] | 1 << (code - _A)) + (np.int64(code == _K) << LYSINE_SHIFT)
            mass[row] += shifts[code]
        identity[row], decoy_identity[row] = forward, backward


def build_index(proteome: Proteome, settings: SearchSettings) -> PeptideIndex:
    protease = find_protease(settings.protease)
    pieces = int(protease.cuts(proteome.residues).sum()) + len(proteome)
    needed_gb = pieces * (settings.missed_cleavages + 1) * _BUILD_BYTES_PER_PEPTIDE / 1024**3
    if needed_gb > settings.max_memory_gb:
        raise UserError(
            f"Indexing these proteins could take {needed_gb:.2g} GB, "
            f"and max_memory_gb is {settings.max_memory_gb:g}. "
            "Use a smaller FASTA file or fewer missed cleavages, or raise that setting."
        )
    peptides = digest(
        proteome.residues,
        proteome.offsets,
        protease,
        missed_cleavages=settings.missed_cleavages,
        min_length=settings.min_length,
        max_length=settings.max_length,
        clip_methionine=True,
    )
    if not len(peptides):
        raise UserError(
            "No protein in the FASTA file gives a peptide of the allowed length. Check the protease."
        )
    protein_start = proteome.offsets[peptides.protein]
    starts_protein = peptides.start <= protein_start + (proteome.residues[protein_start] == ord("M"))
    traits = peptides.length.astype(np.int64) << LENGTH_SHIFT
    traits |= peptides.missed_cleavages.astype(np.int64) << MISSED_SHIFT | starts_protein * STARTS_PROTEIN
    mass = peptides.mass
    identity, decoy_identity = np.empty((2, len(peptides)), np.uint64)
    _describe(
        proteome.residues,
        peptides.start,
        peptides.length,
        fixed_shifts(settings),
        mass,
        traits,
        identity,
        decoy_identity,
    )

    by_identity = identity.argsort()
    identity = identity[by_identity]
    bounds = np.flatnonzero(np.r_[True, identity[1:] != identity[:-1], True]).astype(np.int32)
    distinct = identity[bounds[:-1]]
    first = np.minimum.reduceat(by_identity, bounds[:-1])
    traits = traits[first] | np.logical_or.reduceat(starts_protein[by_identity], bounds[:-1]) * STARTS_PROTEIN
    traits[_is_among(decoy_identity[first], distinct)] |= HAS_NO_DECOY

    by_mass = mass[first].argsort(kind="stable")
    first = first[by_mass]
    mass = mass[first]
    return PeptideIndex(
        mass=mass,
        start=peptides.start[first].astype(np.uint32),
        traits=traits[by_mass],
        bucket_start=mass.searchsorted(
            np.arange(max(mass[-1], 0) * BUCKETS_PER_DA + 2) / BUCKETS_PER_DA
        ).astype(np.int32),
        owners_span=np.column_stack([bounds[by_mass], bounds[by_mass + 1]]),
        owners=peptides.protein[by_identity],
    )


def _is_among(values: NDArray[np.uint64], ascending: NDArray[np.uint64]) -> NDArray[np.bool_]:
    order = values.argsort()  # looking them up in order is several times faster
    found = np.empty(len(values), np.bool_)
    found[order] = ascending.take(ascending.searchsorted(values[order]), mode="clip") == values[order]
    return found


def load_index(proteome: Proteome, settings: SearchSettings) -> PeptideIndex:
    """The index from the cache, built first if these sequences and settings are new.

    It is mapped into memory, so the daemon and its worker share one copy.
    """
    shape = (
        find_protease(settings.protease),
        settings.missed_cleavages,
        settings.min_length,
        settings.max_length,
    )
    key = hashlib.sha256(repr((INDEX_VERSION, shape)).encode())
    for array in (proteome.residues, proteome.offsets, fixed_shifts(settings)):
        key.update(array.data)
    folder = cache_folder() / "indexes" / key.hexdigest()[:32]
    try:
        os.utime(folder)
        return PeptideIndex(*(_map(folder / f"{field.name}.npy") for field in fields(PeptideIndex)))
    except (OSError, ValueError, EOFError):
        index = build_index(proteome, settings)
    with contextlib.suppress(OSError, UserError):  # a search works without its cache
        _save(index, folder)
    return index


def _map(path: Path) -> NDArray:
    array = np.asarray(np.load(path, "r"))
    array.ravel()[:: mmap.PAGESIZE // array.itemsize].max()  # take the page faults now, not during scans
    return array


def _save(index: PeptideIndex, folder: Path) -> None:
    for name, array in vars(index).items():
        with replacing(folder / f"{name}.npy") as scratch:
            np.save(scratch, array)
    for stale in sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-_CACHED_INDEXES]:
        shutil.rmtree(stale, ignore_errors=True)
