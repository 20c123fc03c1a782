"""One self-contained HTML page: text, tables and Matplotlib figures, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib
import polars as pl
from matplotlib.figure import Figure

from mzpilot import __version__
from mzpilot.formats.files import write_bytes

# A dollar sign in a user's text must not start a formula.
matplotlib.rcParams.update(
    {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
)


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    table: pl.DataFrame | None = None


def _image_source(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mzpilot.reports"), autoescape=True)
    templates.filters.update(image_source=_image_source, cell=_cell)
    page = templates.get_template("page.html").render(title=title, sections=sections, version=__version__)
    write_bytes(path, page.encode())
