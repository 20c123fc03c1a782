"""What all sections of the settings share."""

from msgspec import Struct


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of `mzpilot.toml`. Its fields' descriptions become that file's comments."""

    def check(self) -> None:
        """Raise a `UserError` for a value that cannot be used."""
