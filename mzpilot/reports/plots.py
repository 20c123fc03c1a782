"""Matplotlib figures in the colours of `svg`, for the pages that no live run waits for."""

import base64
import io

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from mzpilot.reports.svg import INK, SERIES_COLOURS

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a dollar sign in a user's text must not start a formula
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=SERIES_COLOURS),
        **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    }
)


def new_figure(width_in: float, height_in: float) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def image(figure: Figure, description: str) -> Markup:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120, metadata={"Software": None})
    return Markup('<img alt="{}" src="data:image/png;base64,{}">').format(
        description, base64.b64encode(content.getvalue()).decode()
    )
