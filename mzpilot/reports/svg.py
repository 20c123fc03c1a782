"""Light charts as inline SVG, for the page that the user waits for. Matplotlib would take a second."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

BLUE, ORANGE, GREEN, PURPLE, GREY, INK = "#1f66b0", "#d9730d", "#1b8a6b", "#8a4fb0", "#a9b1bd", "#4a5565"
SERIES_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, "#b0304f", "#7a6a1f", "#2fa3c4", INK)


def _numbers(values: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(values, np.float64)


class Drawing:
    """Marks at pixel positions. Text is escaped, and positions that are not finite are left out."""

    def __init__(self, description: str, width: float, height: float) -> None:
        self._description, self.width, self.height = description, width, height
        self._marks: list[Markup] = []

    def add(self, template: str, *values: object) -> None:
        self._marks.append(Markup(template).format(*values))

    def text(self, x: float, y: float, text: str, anchor: str = "middle", colour: str = INK) -> None:
        self.add(
            '<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>', x, y, anchor, colour, text
        )

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float = 1.5) -> None:
        steps, pen = [], "M"
        for one_x, one_y in zip(_numbers(x).tolist(), _numbers(y).tolist(), strict=True):
            if math.isfinite(one_x + one_y):
                steps.append(f"{pen}{one_x:.1f} {one_y:.1f}")
            pen = "L" if math.isfinite(one_x + one_y) else "M"
        self.add('<path d="{}" stroke="{}" stroke-width="{}"/>', "".join(steps), colour, width)

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, size: float = 3, opacity: float = 0.6) -> None:
        """Dots that fall on one pixel are drawn once, which keeps the page small."""
        places = np.column_stack([_numbers(x), _numbers(y)])
        pixels = np.unique(places[np.isfinite(places).all(axis=1)].round().astype(np.int64), axis=0)
        path = "".join(f"M{one_x} {one_y}h0" for one_x, one_y in pixels.tolist())
        self.add(
            '<path class="dots" d="{}" stroke="{}" stroke-width="{}" opacity="{}"/>',
            path,
            colour,
            size,
            opacity,
        )

    def box(self, x: Sequence[float], y: Sequence[float], colour: str, hint: str = "") -> None:
        self.add(
            '<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}">{}</rect>',
            *(min(x), min(y), abs(x[1] - x[0]), abs(y[1] - y[0]), colour),
            Markup("<title>{}</title>").format(hint) if hint else "",
        )

    def __html__(self) -> Markup:
        return Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>').format(
            self.width, self.height, self._description, Markup().join(self._marks)
        )


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: str = ""
    tick_format: str = "{:g}"  # an axis with no format has no ticks
    least_step: float = 0.0

    @classmethod
    def around(
        cls, values: ArrayLike, label: str = "", tick_format: str = "{:g}", least_step: float = 0.0
    ) -> "Axis":
        finite = _numbers(values)[np.isfinite(_numbers(values))]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        margin = 0.05 * (high - low) or 0.5
        return cls(low - margin * (low != 0), high + margin, label, tick_format, least_step)

    def ticks(self, at_most: int) -> list[float]:
        rough = max((self.high - self.low) / at_most, self.least_step)
        decade = 10 ** math.floor(math.log10(rough))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [count * step for count in counts] if self.tick_format else []

    def share(self, values: ArrayLike) -> NDArray[np.float64]:
        """How far along the axis, with whatever lies beyond it held at its ends."""
        return ((_numbers(values) - self.low) / (self.high - self.low)).clip(0, 1)


class Chart(Drawing):
    """A drawing with two axes. `x` and `y` turn values into pixels."""

    _TOP, _RIGHT, _BOTTOM = 24, 14, 38

    def __init__(
        self, title: str, x: Axis, y: Axis, height: float, width: float = 960, left: float = 64
    ) -> None:
        super().__init__(title, width, height)
        self.x_axis, self.y_axis, self._left = x, y, left
        self._bottom = self._BOTTOM if x.label else self._BOTTOM - 16
        self.add('<text class="title" x="{}" y="14">{}</text>', left, title)

    def x(self, values: ArrayLike) -> NDArray[np.float64]:
        return self._left + self.x_axis.share(values) * (self.width - self._left - self._RIGHT)

    def y(self, values: ArrayLike) -> NDArray[np.float64]:
        return self._TOP + (1 - self.y_axis.share(values)) * (self.height - self._TOP - self._bottom)

    def draw_axes(self) -> None:
        (left, right), (bottom, top) = self.x((-np.inf, np.inf)), self.y((-np.inf, np.inf))
        for tick in self.y_axis.ticks(max(int((bottom - top) / 24), 2)):
            self.line((left, right), self.y((tick, tick)), "#e3e7ed", 1)
            self.text(left - 6, float(self.y(tick)) + 4, self.y_axis.tick_format.format(tick), "end")
        for tick in self.x_axis.ticks(int((right - left) / 60)):
            self.line(self.x((tick, tick)), (bottom, bottom + 4), INK, 1)
            self.text(float(self.x(tick)), bottom + 16, self.x_axis.tick_format.format(tick))
        self.line((left, right), (bottom, bottom), INK, 1)
        self.text((left + right) / 2, bottom + 33, self.x_axis.label)
        upright = (
            '<text transform="translate(14 {:.0f}) rotate(-90)" text-anchor="middle" fill="{}">{}</text>'
        )
        self.add(upright, (top + bottom) / 2, INK, self.y_axis.label)

    def legend(self, entries: Iterable[tuple[str, str]]) -> None:
        spans = (
            Markup('<tspan dx="12" fill="{}">● {}</tspan>').format(colour, name) for name, colour in entries
        )
        self.add(
            '<text x="{}" y="14" text-anchor="end">{}</text>', self.width - self._RIGHT, Markup().join(spans)
        )


class Ternary(Drawing):
    """Compositions of three parts. Each corner is all of one part, and the centre is equal shares."""

    _CORNERS = np.array([[25.0, 250.0], [275.0, 250.0], [150.0, 250 - 125 * math.sqrt(3)]])

    def __init__(self, description: str, parts: Sequence[str]) -> None:
        super().__init__(description, 300, 275)
        for part in range(3):
            for share in (0.2, 0.4, 0.6, 0.8):
                ends = np.roll([[share, 1 - share, 0], [share, 0, 1 - share]], part, axis=1)
                self.line(*self.places(ends), "#e3e7ed", 1)
        self.line(*self.places(np.eye(3)[[0, 1, 2, 0]]), INK, 1)
        for name, (x, y), anchor in zip(
            parts, ((4, 267), (296, 267), (150, 26)), ("start", "end", "middle"), strict=True
        ):
            self.text(x, y, shortened(name, 22), anchor)

    def places(self, amounts: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        totals = _numbers(amounts).sum(axis=1, keepdims=True)
        x, y = (_numbers(amounts) / np.where(totals > 0, totals, np.nan) @ self._CORNERS).T
        return x, y

    def mark_centre(self) -> None:
        x, y = self._CORNERS.mean(axis=0)
        self.line((x - 6, x + 6, np.nan, x, x), (y, y, np.nan, y - 6, y + 6), "#000", 1)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
