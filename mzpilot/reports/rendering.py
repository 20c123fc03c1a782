"""Filling a template and writing the page. Whatever goes in is escaped, unless it is marked as markup."""

from collections.abc import Callable, Mapping
from pathlib import Path

import jinja2

from mzpilot import __version__
from mzpilot.formats.files import write_bytes


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def write_html(
    path: Path, template: str, values: Mapping[str, object], filters: Mapping[str, Callable] | None = None
) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mzpilot.reports"), autoescape=True)
    templates.filters.update(filters or {}, cell=_cell)
    write_bytes(path, templates.get_template(template).render(values, version=__version__).encode())
