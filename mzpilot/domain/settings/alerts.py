"""The `[alerts]` settings."""

from mzpilot.domain.settings.section import Section


class AlertSettings(Section, frozen=True):
    pass
