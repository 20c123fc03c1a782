"""The `[agc]` settings."""

import re
from typing import Annotated

from msgspec import Meta

from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError

_Limit = Annotated[float, Meta(gt=0, le=1e12)]


class AgcSettings(Section, frozen=True):
    """The method's values, for sources that do not carry them, as mzML does not. Keys are MS levels."""

    max_injection_ms: Annotated[
        dict[str, _Limit] | None,
        Meta(
            description="The method's maximum injection times. Otherwise they are inferred.",
            examples=[{"ms1": 50, "ms2": 120}],
        ),
    ] = None
    target: Annotated[
        dict[str, _Limit] | None,
        Meta(
            description="The method's AGC targets, in charges, for estimating the fill.",
            examples=[{"ms1": 400000, "ms2": 100000}],
        ),
    ] = None

    def check(self) -> None:
        for level in {*(self.max_injection_ms or ()), *(self.target or ())}:
            if not re.fullmatch(r"ms[1-9]", level):
                raise UserError(f"{level!r} under [agc] is not an MS level. Write ms1, ms2 or ms3.")
