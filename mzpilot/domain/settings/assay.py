"""The `[assay]` settings."""

from typing import Annotated, Literal

from msgspec import Meta

from mzpilot.domain.instruments import find_instrument
from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError


class AssaySettings(Section, frozen=True):
    targets: Annotated[
        str | None,
        Meta(
            description="Proteins or peptides, one a line. Without it the convincing hits are taken.",
            examples=["targets.txt"],
        ),
    ] = None
    locked_assay: Annotated[
        str | None,
        Meta(description="An assay to keep as it is: only its windows change.", examples=["assay.tsv"]),
    ] = None
    panel: Annotated[
        str | None,
        Meta(description="A panel, whose transitions are pinned and never dropped.", examples=["panel.onnx"]),
    ] = None
    library: Annotated[
        str | None,
        Meta(description="A spectral library, which outranks the models.", examples=["library.tsv"]),
    ] = None
    instrument: Annotated[str, Meta(description="Whose list to write, such as altis or exploris.")] = "altis"
    max_hits: Annotated[int, Meta(ge=1, le=10_000, description="How many of the hits go into the list.")] = 10
    peptides: Annotated[int, Meta(ge=1, le=20, description="Peptides for each protein.")] = 2
    transitions: Annotated[int, Meta(ge=1, le=100, description="Transitions for each peptide.")] = 4
    heavy: Annotated[bool, Meta(description="Give each peptide a heavy partner (Lys +8, Arg +10).")] = False
    pins: Annotated[
        tuple[str, ...], Meta(description='Peptides that must be used, such as "VEIFYR" or "VEIFYR/2 y4 y5".')
    ] = ()
    bans: Annotated[tuple[str, ...], Meta(description="Peptides that must not be used.")] = ()
    allow_shared: Annotated[
        bool, Meta(description="Measure a protein that has no unique peptide together with its relatives.")
    ] = False
    standards: Annotated[
        Literal["none", "biognosys", "prtc", "cirt"],
        Meta(description="Retention standards for every injection: none, biognosys, prtc or cirt."),
    ] = "none"
    energies: Annotated[
        tuple[str, ...],
        Meta(description='Collision energies: "25", "2=0.034*mz+2.3" for a charge, or "VEIFYR=17".'),
    ] = ()
    run_length_min: Annotated[float, Meta(ge=1, le=1440, description="The length of the targeted run.")] = (
        60.0
    )
    peak_width_s: Annotated[float, Meta(ge=1, le=600, description="A peak's width at its base.")] = 30.0
    points_per_peak: Annotated[int, Meta(ge=1, le=100, description="The fewest points across a peak.")] = 10
    min_dwell_ms: Annotated[
        Annotated[float, Meta(ge=0.1, le=10_000)] | None,
        Meta(description="The least dwell or fill time, if not the usual.", examples=[10.0]),
    ] = None
    max_concurrent: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="The most transitions (in PRM, precursors) at one time.", examples=[100]),
    ] = None
    max_injections: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="The most injections; proteins that do not fit are listed.", examples=[1]),
    ] = None
    min_window_min: Annotated[
        float, Meta(ge=0.1, le=1440, description="The narrowest window, which must allow for drift.")
    ] = 2.0
    q1_width_mz: Annotated[
        Annotated[float, Meta(gt=0, le=50)] | None,
        Meta(description="The precursor isolation width, if not the usual.", examples=[0.7]),
    ] = None
    q3_width_mz: Annotated[
        Annotated[float, Meta(gt=0, le=5)] | None,
        Meta(description="Likewise, for product ions.", examples=[0.7]),
    ] = None
    response_model: Annotated[
        str | None,
        Meta(
            description="A model from `mzpilot train`, in place of the shipped one.",
            examples=["response.onnx"],
        ),
    ] = None
    charge_model: Annotated[str | None, Meta(description="Likewise.", examples=["charge.onnx"])] = None
    fragments_model: Annotated[str | None, Meta(description="Likewise.", examples=["fragments.onnx"])] = None
    retention_model: Annotated[str | None, Meta(description="Likewise.", examples=["retention.onnx"])] = None

    def check(self) -> None:
        find_instrument(self.instrument)
        if self.locked_assay and (self.targets or self.pins or self.bans):
            raise UserError(
                "A locked assay keeps its peptides. Leave out --assay, or targets, pins and bans."
            )
