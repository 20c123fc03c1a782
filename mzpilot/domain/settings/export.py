"""The `[export]` settings."""

from typing import Annotated

from msgspec import Meta

from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError


class ExportSettings(Section, frozen=True):
    template: Annotated[
        str | None,
        Meta(
            description="A table exported from your method editor, whose columns the list follows.",
            examples=["template.csv"],
        ),
    ] = None
    triggered: Annotated[
        bool,
        Meta(description="Once it has times, write a triggered list (vantage, sciex, agilent, agilent12)."),
    ] = False
    primaries: Annotated[
        int, Meta(ge=1, le=100, description="Primary transitions of each precursor in a triggered list.")
    ] = 2
    xml: Annotated[bool, Meta(description="Write Thermo's method XML beside the list.")] = False
    xml_model: Annotated[
        str | None, Meta(description="The Thermo model that the XML names.", examples=["OrbitrapAscend"])
    ] = None
    xml_experiment: Annotated[
        Annotated[int, Meta(ge=0, le=100)] | None,
        Meta(description="The method's experiment to fill, from 0, if not the usual.", examples=[1]),
    ] = None
    xml_inclusion: Annotated[
        bool, Meta(description="Fill the inclusion filter of a data-dependent method, not a targeted scan.")
    ] = False

    def check(self) -> None:
        if not self.xml and (self.xml_model or self.xml_experiment is not None or self.xml_inclusion):
            raise UserError("xml_model, xml_experiment and xml_inclusion need xml = true. Add that.")
        if self.template and self.template.lower().endswith(".meth"):
            raise UserError(
                "The setting template takes a table. For a .meth file, give assay.tsv and --template to "
                "'mzpilot export'."
            )
