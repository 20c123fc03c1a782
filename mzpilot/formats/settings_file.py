"""`mzpilot.toml`: reading it, overriding it with flags, and writing a commented one."""

import difflib
import json
import re
import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec

from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text

SETTINGS_FILE = Path("mzpilot.toml")
_MAX_BYTES = 1024**2
_PATH_KEYS = re.compile(
    r"out|keys|fasta|samples|lot|targets|locked_assay|panel|library|template|(?!xml)\w+_model"
)


def _sections() -> Iterator[tuple[str, tuple[msgspec.structs.FieldInfo, ...]]]:
    for section in msgspec.structs.fields(Settings):
        yield section.name, msgspec.structs.fields(section.type)


_SECTION_OF = {field.name: section for section, fields in _sections() for field in fields}


def _section_of(key: str, shown: str) -> str:
    if key not in _SECTION_OF:
        close = difflib.get_close_matches(key, [*_SECTION_OF, *_SECTION_OF.values()], 1)
        advice = f"Did you mean {close[0]}?" if close else "'mzpilot init' writes a file with all of them."
        raise UserError(f"{shown} is not a setting. {advice}")
    return _SECTION_OF[key]


def _read(path: Path) -> dict[str, dict[str, Any]]:
    try:
        document = tomllib.loads(read_text(path, _MAX_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Text needs quotes, a Windows path single ones ('C:\\data'), "
            "and a number a decimal point."
        ) from None
    sections: dict[str, dict[str, Any]] = {}
    for heading, content in document.items():
        is_section = isinstance(content, dict) and heading.lower() in _SECTION_OF.values()
        # Keys are unique across sections, so one under the wrong heading, or under none, is still clear.
        for written, value in content.items() if is_section else [(heading, content)]:
            key = written.lower().replace("-", "_")
            values = sections.setdefault(_section_of(key, f"{path}: {written!r}"), {})
            if key in values:
                raise UserError(f"{path} sets {key} twice. Keep one.")
            values[key] = (
                str(path.parent / value)
                if _PATH_KEYS.fullmatch(key) and isinstance(value, str) and value
                else value
            )
    return sections


def load_settings(path: Path | None, overrides: Mapping[str, object]) -> Settings:
    """The file's settings, if any, under the overrides that are not None. Its paths start at its folder."""
    sections = _read(path) if path else {}
    for key, value in overrides.items():
        if value is not None:
            sections.setdefault(_section_of(key, repr(key)), {})[key] = value
    if isinstance(tags := sections.get("quant", {}).get("tags"), str):
        sections["quant"]["tags"] = re.sub(
            r"(?<=[a-z])[\s_-]+(?=\d|pro)|[\s_-]*plex", "", tags.strip().lower()
        )
    try:
        settings = msgspec.convert(sections, Settings)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at $.")
        source = f"{path}: the" if path else "The"
        raise UserError(f"{source} setting {place.partition('.')[2]} is not valid. {problem}.") from None
    settings.check()
    return settings


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {item}" for key, item in value.items()) + " }"
    return json.dumps(value)


def settings_template() -> str:
    """Every setting, explained and commented out, with its default or an example."""
    lines = [
        "# Settings for mzpilot. Remove the '#' before one to change it. Flags override this file.",
        "# Paths start at this file's folder. Put a Windows path in single quotes: 'C:\\data\\human.fasta'.",
    ]
    for section, fields in _sections():
        lines += ["", f"[{section}]"]
        for field in fields:
            meta = get_args(field.type)[1]
            value = meta.examples[0] if field.default is None else field.default
            remark = "  # an example: by default it is not set" if field.default is None else ""
            lines += [
                *textwrap.wrap(meta.description, 100, initial_indent="## ", subsequent_indent="## "),
                f"# {field.name} = {_toml(value)}{remark}",
                "",
            ]
        lines.pop()
    return "\n".join(lines) + "\n"
