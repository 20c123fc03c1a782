"""The `[quant]` settings."""

import re
from typing import Annotated

from msgspec import Meta

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError

KIT_CHOICES = ("auto", *KITS, "none")
MODELS = ("background", "paper")
COVARIATES = ("ssn", "isolation-specificity", "none")


class QuantSettings(Section, frozen=True):
    tags: Annotated[str, Meta(description=f"The kit: {', '.join(KIT_CHOICES)}.")] = "auto"
    samples: Annotated[
        str | None,
        Meta(
            description="A table of channel, condition and replicate. Without it a channel is a condition.",
            examples=["samples.tsv"],
        ),
    ] = None
    lot: Annotated[
        str | None, Meta(description="The reagent lot's impurity sheet.", examples=["lot.csv"])
    ] = None
    contrasts: Annotated[
        tuple[str, ...],
        Meta(description='Such as "treated:control". By default every condition is compared with the first.'),
    ] = ()
    normalize: Annotated[
        bool,
        Meta(description="Equalise channels on the unchanged majority. Turn off if most proteins change."),
    ] = True
    normalize_to: Annotated[
        tuple[str, ...],
        Meta(description="Proteins known not to change, to equalise channels on instead of the majority."),
    ] = ()
    reference: Annotated[
        str | None,
        Meta(description="The condition or channel that the others are compared with.", examples=["control"]),
    ] = None
    model: Annotated[
        str, Meta(description='"background" takes off co-isolated signal; "paper" is the model of compMS.')
    ] = "background"
    covariate: Annotated[str, Meta(description=f"Of the paper's model: {', '.join(COVARIATES)}.")] = "ssn"
    subtract_background: Annotated[
        bool, Meta(description="Correct fold changes for co-isolation. Turn off to get them as measured.")
    ] = True
    min_average_sn: Annotated[
        Annotated[float, Meta(ge=0, le=1e6)] | None,
        Meta(
            description="Leave out PSMs whose reporter S/N, averaged over channels, is lower.",
            examples=[10.0],
        ),
    ] = None
    min_isolation_specificity: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="Leave out PSMs whose precursor is less pure, if not 0.5.", examples=[0.75]),
    ] = None

    def check(self) -> None:
        for name, value, choices in (
            ("model", self.model, MODELS),
            ("covariate", self.covariate, COVARIATES),
        ):
            if value not in choices:
                raise UserError(f"{value!r} is not a {name}. Choose one of: {', '.join(choices)}.")
        if self.normalize_to and not self.normalize:
            raise UserError(
                "Normalisation is both turned off and set to named proteins. Keep one of the two."
            )
        if self.tags not in KIT_CHOICES:
            raise UserError(f"{self.tags!r} is not a kit. Choose one of: {', '.join(KIT_CHOICES)}.")
        for contrast in self.contrasts:
            if not re.fullmatch(r"[^:]+:[^:]+", contrast):
                raise UserError(
                    f"{contrast!r} is not a contrast. Write two conditions, as in treated:control."
                )
