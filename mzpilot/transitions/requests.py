"""Targets gathered by protein, with their pins made exact."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.observations import Ion
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.targets import Pin, Target

_MZ_TOLERANCE = 0.35  # lists often round to a tenth, or give average masses
_EQUALLY_NEAR_MZ = 0.05


@dataclass
class Request:
    name: str
    proteins: tuple[int, ...]
    is_whole: bool  # the protein itself was asked for, and not only some of its peptides
    pins: list[Target] = field(default_factory=list)
    is_required: bool = False


def ion_mz(peptide: Peptide, ion: Ion) -> float:
    return float((peptide.b_ions if ion.series == "b" else peptide.y_ions)(ion.charge)[ion.ordinal - 1])


def exact_pin(pin: Pin, fixed: Sequence[ModificationRule]) -> Pin:
    """With fixed modifications wherever the user wrote none, and any m/z turned into a charge and an ion."""
    light = light_form(pin.peptide)
    taken, usual = dict(light.shifts), Peptide(light.sequence).with_fixed(fixed).shifts
    missing = [shift for shift in usual if shift[0] not in taken]
    pin = replace(pin, peptide=pin.peptide.shifted(missing))
    if pin.mz:
        charge, ion = _explain(pin.peptide, *pin.mz, pin.ions)
        pin = replace(pin, charge=charge, ions=(ion,), mz=None)
    for ion in pin.ions:
        if not 1 <= ion.ordinal < len(light.sequence) or ion.charge > (pin.charge or 2):
            raise UserError(
                f"{light}/{pin.charge or 2} has no {ion.fragment} of charge {ion.charge}. Mend the pin."
            )
    return pin


def _explain(
    peptide: Peptide, precursor_mz: float, product_mz: float, hints: Sequence[Ion]
) -> tuple[int, Ion]:
    charge = min(range(1, 7), key=lambda charge: abs(peptide.mz(charge) - precursor_mz))
    ions = [
        Ion(series, ordinal, ion_charge)
        for ion_charge in range(1, charge + 1)
        for series in "yb"
        for ordinal in range(1, len(peptide.sequence))
    ]
    ions.sort(key=lambda ion: ion not in hints)
    ion = min(ions, key=lambda ion: max(abs(ion_mz(peptide, ion) - product_mz), _EQUALLY_NEAR_MZ))
    if max(abs(peptide.mz(charge) - precursor_mz), abs(ion_mz(peptide, ion) - product_mz)) > _MZ_TOLERANCE:
        raise UserError(
            f"{precursor_mz:g} > {product_mz:g} is no b or y transition of {peptide}; the nearest is "
            f"{peptide.mz(charge):.2f} > {ion_mz(peptide, ion):.2f}. Check the values and the modifications."
        )
    return charge, ion


def gather(targets: Sequence[Target], proteome: Proteome, fixed: Sequence[ModificationRule]) -> list[Request]:
    """A pinned peptide joins a target protein that holds it, and otherwise stands alone."""
    whole = {target.proteins: target for target in targets if not target.pin}
    holder = {protein: target for target in reversed(whole.values()) for protein in target.proteins}
    requests: dict[str, Request] = {}
    for target in targets:
        home = next((holder[at] for at in target.proteins if at in holder), target) if target.pin else target
        name = home.name(proteome)
        request = requests.setdefault(name, Request(name, home.proteins, not home.pin))
        request.is_required |= target.is_required
        if target.pin:
            _add_pin(request, replace(target, pin=exact_pin(target.pin, fixed)))
    return list(requests.values())


def _add_pin(request: Request, new: Target) -> None:
    """Pins of one precursor are joined."""
    assert new.pin
    for at, old in enumerate(request.pins):
        assert old.pin
        is_same = light_form(old.pin.peptide) == light_form(new.pin.peptide)
        if is_same and len({old.pin.charge, new.pin.charge} - {None}) < 2:
            joined = replace(
                old.pin,
                peptide=max(old.pin.peptide, new.pin.peptide, key=lambda peptide: peptide.mass),
                charge=old.pin.charge or new.pin.charge,
                ions=tuple(dict.fromkeys(old.pin.ions + new.pin.ions)),
            )
            request.pins[at] = replace(old, pin=joined)
            return
    request.pins.append(new)
