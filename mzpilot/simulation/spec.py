"""What to simulate: the sample, the method and the faults of one run."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from mzpilot.chemistry.kits import KITS, Kit
from mzpilot.errors import UserError
from mzpilot.simulation.faults import CHANNEL_FAULTS, Fault

Mode = Literal["ft-ms2", "sps-ms3", "faims", "label-free", "prm", "mrm"]
CONTROL, TREATED = "control", "treated"
EMPTY = "empty"  # a channel with nothing in it
BRIDGE = "bridge"  # the same even mix of the conditions in every plex
_DEFAULT_FAIMS_CVS = (-40.0, -60.0, -80.0)
_PROTEINS_A_MINUTE = 40
_TARGETED_PROTEINS = 20


def check_range(name: str, value: float | None, lowest: float, highest: float) -> None:
    if value is not None and not lowest <= value <= highest:
        raise UserError(f"{name} is {value:g}. Give a value from {lowest:g} to {highest:g}.")


@dataclass(frozen=True)
class RunSpec:
    """One run. Runs with the same seed share their proteins, abundances and fold changes.

    `plex` draws new biological replicates, `fraction` takes another part of the peptides, and `injection`
    changes only the noise. The AGC target, fill limit and resolution are those of the quantifying scan;
    `None` takes what is usual for the mode and kit.
    """

    seed: int = 0
    mode: Mode = "ft-ms2"
    kit: str = "tmt10"  # not used by label-free, prm and mrm
    duration_min: float = 30.0
    n_proteins: int | None = None  # by default 40 for each minute, or 20 in a targeted run
    conditions: tuple[str, ...] = ()  # one a channel; by default half control, half treated
    changed_share: float = 0.1
    faults: tuple[Fault, ...] = ()

    log2_change_range: tuple[float, float] = (1.0, 2.5)  # up or down
    absent_share: float = 0.0  # proteins that the reference condition lacks
    biological_cv: float = 0.1
    foreign_share: float = 0.25  # of the sample's proteins: those that the FASTA lacks
    loading: tuple[float, ...] = ()  # the amount in each channel; by default 1
    load: float = 1.0  # scales all that is injected
    background: float = 1.0  # scales the unresolved peptides under every isolation window
    impurities: bool = True
    plex: int = 1
    fraction: int = 1
    n_fractions: int = 1
    injection: int = 1

    top_n: int = 15
    exclusion_s: float = 30.0
    isolation_width_mz: float | None = None
    agc_target: float | None = None
    max_injection_ms: float | None = None
    resolution: float | None = None
    faims_cvs: tuple[float, ...] = ()  # volts; adds FAIMS to any data-dependent mode
    mass_offset_ppm: float = 0.0
    cycle_s: float = 1.5  # of mrm

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise UserError(f"{self.mode!r} is not a mode. Choose one of: {', '.join(get_args(Mode))}.")
        if self.kit not in (*KITS, "none"):
            raise UserError(f"{self.kit!r} is not a kit. Choose one of: {', '.join(KITS)}, none.")
        if self.mode == "sps-ms3" and not self.tags:
            raise UserError("The mode sps-ms3 measures reporter ions. Name a kit, or use label-free.")
        self._check_numbers()
        for name, values in (("conditions", self.conditions), ("loadings", self.loading)):
            if values and len(values) != len(self.channels):
                raise UserError(
                    f"There are {len(values)} {name} for {len(self.channels)} channels. "
                    f"Give one for each of: {', '.join(self.channels)}."
                )
        if not all(self.conditions) or not set(self.channel_conditions) - {EMPTY, BRIDGE}:
            raise UserError(f"Name every condition, and at least one other than {EMPTY} and {BRIDGE}.")
        for fault in self.faults:
            self._check_fault(fault)

    def _check_numbers(self) -> None:
        for name, lowest, highest in (
            ("duration_min", 0.1, 600),
            ("n_proteins", 1, 50_000),
            ("changed_share", 0, 1),
            ("absent_share", 0, 1 - self.changed_share),
            ("biological_cv", 0, 3),
            ("foreign_share", 0, 0.9),
            ("load", 0, 1e6),
            ("background", 0, 1000),
            ("n_fractions", 1, 100),
            ("fraction", 1, self.n_fractions),
            ("top_n", 1, 200),
            ("exclusion_s", 0, 36_000),
            ("isolation_width_mz", 0.2, 50),
            ("agc_target", 100, 1e8),
            ("max_injection_ms", 0.1, 5000),
            ("resolution", 1000, 1e6),
            ("mass_offset_ppm", -500, 500),
            ("cycle_s", 0.05, 60),
        ):
            check_range(name, getattr(self, name), lowest, highest)
        for amount in self.loading:
            check_range("A channel's loading", amount, 0, 1e4)
        for volts in self.faims_cvs:
            check_range("A FAIMS voltage", volts, -300, 0)

    def _check_fault(self, fault: Fault) -> None:
        if fault.onset_min >= self.duration_min:
            raise UserError(
                f"The fault {fault.kind} starts at {fault.onset_min:g} min, but the run ends at "
                f"{self.duration_min:g}. Give an earlier onset."
            )
        if fault.kind in (*CHANNEL_FAULTS, "incomplete-labelling", "coalescence") and not self.tags:
            raise UserError(f"The fault {fault.kind} needs a labelled run. Use ft-ms2, sps-ms3 or faims.")
        if fault.kind == "interference" and not self.is_targeted:
            raise UserError("The fault interference needs transitions. Use the mode prm or mrm.")
        if fault.kind == "mass-drift" and self.mode == "mrm":
            raise UserError("The fault mass-drift needs spectra, and mrm has none. Use prm.")
        if fault.target is None or fault.kind == "interference":
            return
        if fault.kind in CHANNEL_FAULTS:
            named, wanted = fault.target.split(":"), 2 if fault.kind == "swapped-channels" else 1
            if not len(named) == len(set(named) & set(self.channels)) == wanted:
                raise UserError(
                    f"The target of {fault.kind} is {fault.target!r}. Name "
                    f"{'two, joined by a colon,' if wanted == 2 else 'one'} of: {', '.join(self.channels)}."
                )
        elif fault.kind != "incomplete-labelling":
            raise UserError(f"The fault {fault.kind} takes no target. Leave it out.")
        elif fault.target not in ("n-term", "lysine"):
            raise UserError(f"The target of {fault.kind} is n-term or lysine; leave it out for both.")

    @property
    def is_targeted(self) -> bool:
        return self.mode in ("prm", "mrm")

    @property
    def tags(self) -> Kit | None:
        return None if self.is_targeted or self.mode == "label-free" else KITS.get(self.kit)

    @property
    def channels(self) -> tuple[str, ...]:
        return self.tags.channels if self.tags else ("sample",)

    @property
    def channel_conditions(self) -> tuple[str, ...]:
        treated = len(self.channels) // 2
        return self.conditions or (CONTROL,) * (len(self.channels) - treated) + (TREATED,) * treated

    @property
    def reference(self) -> str:
        """The condition that fold changes refer to: control, or else the first."""
        named = [name for name in self.channel_conditions if name not in (EMPTY, BRIDGE)]
        return CONTROL if CONTROL in named or not self.tags else named[0]

    @property
    def protein_count(self) -> int:
        if self.is_targeted:
            return self.n_proteins or _TARGETED_PROTEINS
        return self.n_proteins or max(round(_PROTEINS_A_MINUTE * self.duration_min), _PROTEINS_A_MINUTE)

    @property
    def voltages(self) -> tuple[float | None, ...]:
        """The FAIMS voltages that the cycles take in turn."""
        return self.faims_cvs or (_DEFAULT_FAIMS_CVS if self.mode == "faims" else (None,))

    @property
    def resolved_faults(self) -> tuple[Fault, ...]:
        """The faults, with a channel chosen for each channel fault that names none."""
        names = self.channels
        defaults = dict.fromkeys(CHANNEL_FAULTS, names[len(names) // 3])
        defaults["swapped-channels"] += f":{names[-1]}"
        return tuple(replace(fault, target=fault.target or defaults.get(fault.kind)) for fault in self.faults)
