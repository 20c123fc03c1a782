"""The `[daemon]` settings."""

from typing import Annotated

from msgspec import Meta

from mzpilot.domain.class_tasks import task_name
from mzpilot.domain.settings.section import Section


class DaemonSettings(Section, frozen=True):
    out: Annotated[str | None, Meta(description="The experiment's folder.", examples=["out"])] = None
    listen: Annotated[
        str | None,
        Meta(
            description="The daemon's address. Beyond this PC it needs keys.",
            examples=["tcp://127.0.0.1:5590"],
        ),
    ] = None
    keys: Annotated[
        str | None,
        Meta(description="The folder from `mzpilot keys`. Clients then need a key.", examples=["keys"]),
    ] = None
    purified_protein: Annotated[
        str | None,
        Meta(
            description="Declares each run a digest of one protein, and names the task to classify it by.",
            examples=["transmembrane"],
        ),
    ] = None

    def check(self) -> None:
        if self.purified_protein is not None:
            task_name(self.purified_protein)
