"""The `[assay]` settings."""

from typing import Annotated

from msgspec import Meta

from mzpilot.domain.instruments import find_instrument
from mzpilot.domain.settings.section import Section


class AssaySettings(Section, frozen=True):
    targets: Annotated[
        str | None,
        Meta(
            description="Proteins or peptides, one a line. Without it the convincing hits are taken.",
            examples=["targets.txt"],
        ),
    ] = None
    instrument: Annotated[str, Meta(description="Whose list to write, such as altis or exploris.")] = "altis"
    max_hits: Annotated[int, Meta(ge=1, le=10_000, description="How many of the hits go into the list.")] = 10
    peptides: Annotated[int, Meta(ge=1, le=20, description="Peptides for each protein.")] = 2
    transitions: Annotated[int, Meta(ge=1, le=10, description="Transitions for each peptide.")] = 4
    run_length_min: Annotated[float, Meta(gt=0, le=1440, description="The length of the targeted run.")] = (
        60.0
    )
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
