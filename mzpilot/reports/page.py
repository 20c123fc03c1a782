"""One self-contained HTML page of sections: text, charts and tables, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from markupsafe import Markup

from mzpilot.models.card import Card
from mzpilot.reports.rendering import write_html
from mzpilot.reports.svg import Drawing


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    figures: Sequence[Drawing | Markup] = ()  # markup from `plots.image`
    table: pl.DataFrame | None = None


def facts_section(title: str, facts: Mapping[str, object], digits: int = 4) -> Section:
    values = [f"{value:.{digits}g}" if isinstance(value, float) else str(value) for value in facts.values()]
    return Section(title, table=pl.DataFrame({"entry": list(facts), "value": values}))


def sources_section(card: Card) -> Section:
    rows = [(source.name, source.origin, source.licence) for source in card.sources]
    return Section(
        "What it learned from", table=pl.DataFrame(rows, ["data", "origin", "licence"], orient="row")
    )


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    write_html(path, "page.html", {"title": title, "sections": sections})
