"""The `[quant]` settings."""

import re
from typing import Annotated

from msgspec import Meta

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError

KIT_CHOICES = ("auto", *KITS, "none")


class QuantSettings(Section, frozen=True):
    tags: Annotated[str, Meta(description=f"The kit: {', '.join(KIT_CHOICES)}.")] = "auto"
    samples: Annotated[
        str | None,
        Meta(
            description="A table of channel, condition and replicate. Without it each channel is a condition.",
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

    def check(self) -> None:
        if self.tags not in KIT_CHOICES:
            raise UserError(f"{self.tags!r} is not a kit. Choose one of: {', '.join(KIT_CHOICES)}.")
        for contrast in self.contrasts:
            if not re.fullmatch(r"[^:]+:[^:]+", contrast):
                raise UserError(
                    f"{contrast!r} is not a contrast. Write two conditions, as in treated:control."
                )
