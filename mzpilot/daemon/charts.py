"""Charts made of block characters, as wide as their place allows."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

_BLOCKS = " ▁▂▃▄▅▆▇█"
_UNKNOWN = "·"


def resample(values: Sequence[float | None], width: int) -> list[float | None]:
    """Stretch or average to `width` values."""
    resampled: list[float | None] = []
    for column in range(width):
        first = column * len(values) // width
        known = [
            value
            for value in values[first : max((column + 1) * len(values) // width, first + 1)]
            if value is not None
        ]
        resampled.append(sum(known) / len(known) if known else None)
    return resampled


def column_rows(values: Sequence[float | None], height: int, top: float | None = None) -> list[str]:
    """Rows of a column chart, from the top. Zero is the thinnest line, and what is unknown is a dot."""
    top = top or max((value for value in values if value), default=1.0)
    eighths = [None if value is None else max(round(8 * height * value / top), 1) for value in values]
    return [
        "".join(
            (" " if row else _UNKNOWN) if size is None else _BLOCKS[min(max(size - 8 * row, 0), 8)]
            for size in eighths
        )
        for row in reversed(range(height))
    ]


@dataclass(frozen=True)
class Trace:
    """Values along the gradient."""

    values: Sequence[float | None]
    height: int
    style: str
    top: float | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for row in column_rows(resample(self.values, options.max_width), self.height, self.top):
            yield Text(row, self.style, no_wrap=True)


@dataclass(frozen=True)
class ChannelBars:
    """A bar for each channel, with as much of its name and share beneath as there is room for."""

    shares: dict[str, float]
    height: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        names, shares = list(self.shares), list(self.shares.values())
        pitch = min(max(options.max_width // len(names), 1), 8)
        bar = max(pitch - 1, 1)
        usual = sorted(shares)[len(shares) // 2]
        styles = ["cyan" if usual / 2 <= share <= usual * 2 and share else "yellow" for share in shares]
        if pitch > max(map(len, names)):
            captions = [names, [f"{share:.0%}" for share in shares]]
        elif pitch > 2:
            captions = [[name[1:3] for name in names], [name[3:] for name in names]]
        else:
            captions = [[name[2] for name in names], [name[3:4] for name in names]]
        for row in column_rows(shares, max(self.height - len(captions), 1)):
            yield Text.assemble(
                *(((block * bar).ljust(pitch), style) for block, style in zip(row, styles, strict=True)),
                no_wrap=True,
            )
        for caption in captions:
            yield Text("".join(part.center(bar).ljust(pitch) for part in caption), "dim", no_wrap=True)
