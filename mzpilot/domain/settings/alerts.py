"""The `[alerts]` settings."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError


class AlertSettings(Section, frozen=True):
    min_labelled_n_termini: Annotated[
        float, Meta(ge=0, le=1, description="The share of peptide N-termini that must carry a tag.")
    ] = 0.93
    min_labelled_lysines: Annotated[
        float, Meta(ge=0, le=1, description="The share of lysines that must carry a tag.")
    ] = 0.95
    max_channel_imbalance: Annotated[
        float,
        Meta(ge=1.05, le=1000, description="How many times above or below the others a channel may be."),
    ] = 1.6
    max_mass_offset_ppm: Annotated[
        float, Meta(ge=1, le=500, description="For an Orbitrap. A TOF is allowed three times as much.")
    ] = 5.0
    notify_webhook: Annotated[
        str | None,
        Meta(
            description="An address to which alerts are posted as JSON. Without it nothing is sent anywhere.",
            examples=["https://chat.example.org/hooks/mass-spec"],
        ),
    ] = None
    notify_command: Annotated[
        tuple[str, ...] | None,
        Meta(
            description="A program and its arguments, run without a shell, with that JSON as its input.",
            examples=[["python", "send_mail.py"]],
        ),
    ] = None
    notify_severity: Annotated[
        Literal["fault", "warning"], Meta(description='The mildest alert that is sent: "warning" or "fault".')
    ] = "warning"

    def check(self) -> None:
        if self.notify_webhook is not None and not _is_web_address(self.notify_webhook):
            raise UserError(
                "notify_webhook is not a web address. Write one that starts with https:// or http://, "
                "in plain ASCII, without spaces and without a user name."
            )
        if self.notify_command is not None and not (self.notify_command and self.notify_command[0].strip()):
            raise UserError('notify_command names no program. Write it as in ["python", "send_mail.py"].')


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_host = bool(parts.hostname) and parts.port != 0 and parts.username is None
    except ValueError:
        return False
    is_plain = text.isascii() and text.isprintable() and " " not in text
    return has_host and is_plain and parts.scheme in ("http", "https")
