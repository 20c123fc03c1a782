"""What is in the vial: true protein amounts, and the peptide ions that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import PROTON
from mzpilot.chemistry.modifications import MODIFICATIONS
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import digest
from mzpilot.domain.proteome import Proteome
from mzpilot.simulation import molecules
from mzpilot.simulation.faults import CHANNEL_FAULTS, Timeline
from mzpilot.simulation.molecules import ALKYLATION, Floats
from mzpilot.simulation.seeds import quirks, stream
from mzpilot.simulation.spec import BRIDGE, EMPTY, RunSpec

TYPICAL_FLUX = 4e5  # charges a second at the apex, for a typical peptide of a protein of amount 1
_ABUNDANCE_LOG10_SD = 0.8
_FAINTEST_FLUX = 3e3  # fainter ions count as background
_DIGESTION_CV = 0.03  # of a peptide between channels
_MISSED_CLEAVAGE_YIELD = 0.06
_OXIDISED_SHARE = 0.08
_UNTAGGED_SHARE = {"n-term": 0.008, "lysine": 0.002}  # after a good labelling
_OXIDATION = MODIFICATIONS["Oxidation"].mass
# The forms of a peptide: as intended, or with one thing different.
INTENDED, OXIDISED, FREE_N_TERMINUS, FREE_LYSINE, UNTAGGED = range(5)


@dataclass(frozen=True, eq=False)
class ProteinTruth:
    """The sample's proteins. Amounts hold biological variation, but no loading error or fault."""

    names: tuple[str, ...]
    channels: tuple[str, ...]
    conditions: tuple[str, ...]  # one a channel
    reference: str
    amounts: Floats  # protein by channel
    log2_fold_change: dict[str, Floats]  # by condition, as planted; infinite if the reference has none

    @property
    def changed(self) -> NDArray[np.bool_]:
        return np.any([np.zeros(len(self.names)), *self.log2_fold_change.values()], axis=0)


def draw_abundances(rng: np.random.Generator, count: int) -> Floats:
    return 10 ** (_ABUNDANCE_LOG10_SD * rng.standard_normal(count).clip(-3, 3))


def draw_protein_truth(spec: RunSpec, names: Sequence[str]) -> ProteinTruth:
    count = len(names)
    abundance = draw_abundances(stream(spec.seed, "abundance"), count)
    rank = stream(spec.seed, "changed").permutation(count)
    changed = rank < round(spec.changed_share * count)
    absent = ~changed & (rank >= count - round(spec.absent_share * count))

    levels = {spec.reference: np.where(absent, 0.0, abundance)}
    changes = {}
    for condition in spec.channel_conditions:
        if condition not in (*levels, EMPTY, BRIDGE):
            rng = stream(spec.seed, "change", condition)
            change = changed * rng.uniform(*spec.log2_change_range, count) * rng.choice([-1, 1], count) + 0.0
            levels[condition] = abundance * 2**change
            changes[condition] = np.where(absent, np.inf, change)
    levels |= {BRIDGE: np.mean(list(levels.values()), axis=0), EMPTY: np.zeros(count)}

    conditions = spec.channel_conditions
    scatter = stream(spec.seed, "biology", spec.plex).standard_normal((count, len(conditions)))
    scatter *= np.sqrt(np.log1p(spec.biological_cv**2)) * (np.array(conditions) != BRIDGE)
    amounts = np.column_stack([levels[condition] for condition in conditions]) * np.exp(scatter)
    return ProteinTruth(tuple(names), spec.channels, conditions, spec.reference, amounts, changes)


@dataclass(frozen=True, eq=False)
class Ions:
    """Every form and charge of every peptide, in order of elution."""

    sequence: NDArray[np.object_]
    form: NDArray[np.int64]
    protein: NDArray[np.int64]
    charge: NDArray[np.int64]
    mz: Floats
    apex_min: Floats
    sigma_min: Floats
    flux: Floats  # charges a second at the apex
    channel_shares: Floats  # ion by channel
    isotope_shares: Floats  # ion by isotope
    faims_cv: Floats

    def take(self, rows: NDArray[np.integer]) -> "Ions":
        return Ions(*(getattr(self, field.name)[rows] for field in fields(self)))

    def peptide(self, ion: int, tag_mass: float | None) -> Peptide:
        sequence, form = self.sequence[ion], self.form[ion]
        shifts = [(at, ALKYLATION.mass) for at, letter in enumerate(sequence, 1) if letter == "C"]
        if form == OXIDISED:
            shifts.append((sequence.index("M") + 1, _OXIDATION))
        if tag_mass and form != UNTAGGED:
            lysines = [at for at, letter in enumerate(sequence, 1) if letter == "K"]
            sites = lysines if form == FREE_N_TERMINUS else [0, *lysines]
            shifts += [(at, tag_mass) for at in (sites[:-1] if form == FREE_LYSINE else sites)]
        return Peptide(sequence, tuple(sorted(shifts)))


def _form_shares(spec: RunSpec, sequences: list[str], lysines: Floats, apex_min: Floats) -> Floats:
    """Peptide by form. With two or more sites free, a peptide is counted as having no tag."""
    free = {site: np.full(len(sequences), share * bool(spec.tags)) for site, share in _UNTAGGED_SHARE.items()}
    for fault in Timeline(spec.faults).of_kind("incomplete-labelling"):
        for site in [fault.target] if fault.target else free:
            free[site][fault.covers(apex_min)] = fault.amount
    terminus, lysine = free["n-term"], 1 - (1 - free["lysine"]) ** lysines
    complete = (1 - terminus) * (1 - lysine)
    oxidised = complete * _OXIDISED_SHARE * (molecules.count_residues(sequences, "M") > 0)
    return np.column_stack(
        [complete - oxidised, oxidised, terminus * (1 - lysine), (1 - terminus) * lysine, terminus * lysine]
    )


def pooled(spec: RunSpec, amounts: Floats, apex_min: Floats) -> Floats:
    """Amounts by channel as they were really mixed, for things that elute at the given times."""
    mixed = amounts * np.array(spec.loading or 1.0)
    for fault in Timeline(spec.resolved_faults).of_kind(*CHANNEL_FAULTS):
        columns = [spec.channels.index(name) for name in str(fault.target).split(":")]
        cells = np.ix_(np.flatnonzero(fault.covers(apex_min)), np.array(columns))
        if fault.kind == "swapped-channels":
            mixed[cells] += fault.amount * (mixed[cells][:, ::-1] - mixed[cells])
        else:
            mixed[cells] *= fault.amount
    return mixed


def ionise(spec: RunSpec, proteome: Proteome, amounts: Floats) -> Ions:
    """Digest with trypsin, alkylate, label, mix and spray. `amounts` is protein by channel."""
    peptides = digest(proteome.residues, proteome.offsets, missed_cleavages=1, min_length=6, max_length=35)
    peptides = peptides.take(amounts.sum(axis=1)[peptides.protein] > 0)
    if spec.n_fractions > 1:
        place = np.abs(quirks(peptides.sequences(proteome.residues), "fraction")) * 1e6
        peptides = peptides.take(place.astype(np.int64) % spec.n_fractions == spec.fraction - 1)
    sequences = peptides.sequences(proteome.residues)
    lysines = molecules.count_residues(sequences, "K")
    tag_mass = spec.tags.tag_mass if spec.tags else 0.0

    # Columns are forms.
    tags = np.column_stack([lysines + 1, lysines + 1, lysines, lysines, 0 * lysines]) * bool(spec.tags)
    oxidised = np.arange(tags.shape[1]) == OXIDISED
    bare_mass = peptides.mass + ALKYLATION.mass * molecules.count_residues(sequences, "C")
    mass = bare_mass[:, None] + tags * tag_mass + oxidised * _OXIDATION
    position = molecules.gradient_position(sequences)[:, None]
    apex_min = molecules.apex_time_min(
        position + (1 - position) * 0.07 * tags - 0.06 * oxidised, spec.duration_min
    )

    scatter = stream(spec.seed, "digestion", spec.plex).standard_normal((len(peptides), amounts.shape[1]))
    mixed = pooled(spec, amounts[peptides.protein] * np.exp(_DIGESTION_CV * scatter), apex_min[:, INTENDED])
    flux = TYPICAL_FLUX * spec.load * mixed.mean(axis=1) * molecules.response(sequences)
    flux *= _MISSED_CLEAVAGE_YIELD**peptides.missed_cleavages
    by_form = flux[:, None] * _form_shares(spec, sequences, lysines, apex_min[:, INTENDED])
    by_charge = by_form[:, :, None] * molecules.charge_shares(sequences, bool(spec.tags))[:, None, :]

    row, form, state = np.nonzero(by_charge > _FAINTEST_FLUX)
    charge = molecules.CHARGES[state]
    mz = mass[row, form] / charge + PROTON
    sequence = np.array(sequences, object)[row]
    ions = Ions(
        sequence,
        form,
        peptides.protein[row].astype(np.int64),
        charge,
        mz,
        apex_min[row, form],
        molecules.peak_sigma_min(sequences, spec.duration_min)[row],
        by_charge[row, form, state],
        mixed[row] / mixed[row].sum(axis=1, keepdims=True),
        molecules.isotope_shares(bare_mass[row]),
        molecules.faims_optimum_cv(list(sequence), mz, charge),
    )
    return ions.take(np.argsort(ions.apex_min, kind="stable"))
