"""Filling a template and writing the page. Whatever goes in is escaped, unless it is marked as markup."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path

import jinja2

from mzpilot import __version__
from mzpilot.domain.text import counted
from mzpilot.formats.files import write_bytes


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


@functools.lru_cache(8)  # compiling takes longer than filling, and the daemon writes a page an injection
def _templates(filters: tuple[tuple[str, Callable], ...]) -> jinja2.Environment:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mzpilot.reports"), autoescape=True)
    templates.filters.update(filters, cell=_cell, counted=counted)
    return templates


def write_html(
    path: Path, template: str, values: Mapping[str, object], filters: Mapping[str, Callable] | None = None
) -> None:
    page = _templates(tuple((filters or {}).items())).get_template(template)
    write_bytes(path, page.render(values, version=__version__).encode())
