"""One self-contained HTML page: text, tables and Matplotlib figures, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import polars as pl
from matplotlib.figure import Figure

from mzpilot.reports.rendering import write_html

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


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    write_html(path, "page.html", {"title": title, "sections": sections}, {"image_source": _image_source})
