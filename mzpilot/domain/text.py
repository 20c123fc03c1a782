"""Text for people to read: counts with their nouns, and other people's text kept harmless."""

import re
from typing import SupportsInt

_MAX_FOLDER_NAME = 120
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def printable(text: str) -> str:
    """The text without anything that a terminal would take as a command."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def folder_name(name: str) -> str:
    """A single folder's name that every file system takes, as close to `name` as can be."""
    safe = "".join(letter if letter.isprintable() and letter not in '<>:"/\\|?*' else "_" for letter in name)
    safe = safe.encode()[:_MAX_FOLDER_NAME].decode(errors="ignore").strip(". ") or "run"
    return f"_{safe}" if _WINDOWS_DEVICE.match(safe) else safe


def counted(number: SupportsInt, one: str, many: str | None = None) -> str:
    """Such as "1 protein" or "1,200 proteins". Give `many` where it is not `one` with an s."""
    return f"{int(number):,} {one if int(number) == 1 else many or one + 's'}"
