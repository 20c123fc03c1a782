"""Paths in the commands that are printed for the user to paste."""

import re
import shlex
import sys
from pathlib import PurePath

_PLAIN = re.compile(r"[\w./\\:*+-]+")
_LIVE_IN_POSIX_QUOTES = re.compile(r'[$`"!\\]')


def quoted(path: PurePath | str) -> str:
    """A path as one word. Double quotes are the kind that cmd, PowerShell and POSIX shells all take."""
    text = str(path)
    if sys.platform != "win32" and _LIVE_IN_POSIX_QUOTES.search(text):
        return shlex.quote(text)
    return text if _PLAIN.fullmatch(text) else f'"{text}"'
