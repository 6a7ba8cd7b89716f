"""A study's regime map: a row for each setting, and a tile for each comparator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from geoaft.gates.amendments import EXPLORATORY
from geoaft.gates.map_rule import (
    COMPARATOR_BETTER,
    DOES_NOT_PAY,
    EQUIVALENT,
    INCONCLUSIVE,
    METHOD_BETTER,
    NO_BETTER,
    NO_WORSE,
    NOT_RUN,
    OPEN,
    PAYS,
)
from geoaft.report import numbers
from geoaft.report.summaries import Row, Study, text_of

IDLE, UNJUDGED = "neither learned", "no registered verdict"
MARKS = {
    METHOD_BETTER: "▲",
    NO_WORSE: "△",
    EQUIVALENT: "=",
    IDLE: "∅",
    NO_BETTER: "▽",
    COMPARATOR_BETTER: "▼",
    INCONCLUSIVE: "?",
    EXPLORATORY: "",
    NOT_RUN: "",
    UNJUDGED: "",
}
ROW_MARKS = {PAYS: "yes", DOES_NOT_PAY: "no", OPEN: "open", EXPLORATORY: ""}
FILLS = {
    METHOD_BETTER: "#9cc7e9",
    NO_WORSE: "#e0edf8",
    EQUIVALENT: "#d9dadc",
    NO_BETTER: "#fdebd9",
    COMPARATOR_BETTER: "#f8bf84",
    PAYS: "#9cc7e9",
    DOES_NOT_PAY: "#fbd9b5",
}
NO_FILL = "#f3f3f1"
_WORDS = {METHOD_BETTER: "better", COMPARATOR_BETTER: "worse"}


def in_words(verdict: str) -> str:
    """Of the mapped method, which need not be a geometry."""
    return _WORDS.get(verdict, verdict)


@dataclass(frozen=True)
class Tile:
    """One method against one comparator in one setting."""

    row: Row
    lead: str
    anchor: str
    registered: bool
    """Whether the comparator runs in this setting."""

    @property
    def verdict(self) -> str:
        return verdict_of(self.row)

    @property
    def text(self) -> str:
        if not self.registered:
            return ""
        if self.verdict == NOT_RUN:
            return NOT_RUN + self.dagger
        star = "*" * bool(ahead(self.row))
        return f"{MARKS[self.verdict]} {self.lead}{star}{self.dagger}".strip()

    @property
    def dagger(self) -> str:
        return "†" if self.row.amended else ""

    @property
    def fill(self) -> str:
        return FILLS.get(self.verdict, NO_FILL)


class Overall(Tile):
    """A row's verdict, on the tile of its strongest comparator."""

    @property
    def verdict(self) -> str:
        return str(self.row.row_verdict)

    @property
    def text(self) -> str:
        star = "*" * bool(ahead(self.row))
        return f"{ROW_MARKS[self.verdict]}: {self.lead}{star}{self.dagger}".lstrip(": ")


def verdict_of(row: Row) -> str:
    if pd.isna(row.estimate) and row.verdict != EXPLORATORY:
        return NOT_RUN
    if row.verdict not in MARKS:
        return UNJUDGED
    return IDLE if row.verdict == EQUIVALENT and row.nothing_learned else str(row.verdict)


def later_verdict(row: Row) -> str:
    return in_words(text_of(row.exploratory_verdict))


def ahead(row: Row) -> str:
    """The side that a registered cell's interval puts ahead, by however little."""
    if verdict_of(row) in (UNJUDGED, EXPLORATORY):
        return ""
    return str(row.method if row.lower > 0 else row.comparator if row.upper < 0 else "")


def strongest(tiles: Sequence[Tile]) -> Tile:
    """The comparator that leaves the method its smallest lead."""
    ran = [tile for tile in tiles if not pd.isna(tile.row.estimate)]
    return min(ran, key=lambda tile: tile.row.estimate, default=tiles[0])


@dataclass(frozen=True)
class Line:
    study: Study
    regime: str
    tiles: dict[str, Tile]
    """By comparator or, in a study with no `map`, by the method that is set against `base`."""

    @property
    def title(self) -> str:
        return self.study.title(self.regime)

    @cached_property
    def overall(self) -> Overall | None:
        if not self.study.is_mapped:
            return None
        tiles = list(self.tiles.values())
        tile = strongest([each for each in tiles if each.verdict != EXPLORATORY] or tiles)
        return Overall(tile.row, tile.lead, tile.anchor, registered=True)


def line_of(study: Study, regime: str) -> Line | None:
    tiles = {}
    for row in study.comparisons.get(regime, ()):
        other = row.comparator if study.is_mapped else row.method
        lead = numbers.brief(row.estimate, study.metric(regime, row.metric), row.margin)
        anchor = study.anchor(regime, other, "lead")
        tiles[other] = Tile(row, lead, anchor, study.runs(regime, row.comparator))
    return Line(study, regime, tiles) if tiles else None


@dataclass(frozen=True)
class RegimeMap:
    study: Study

    @cached_property
    def lines(self) -> list[Line]:
        return [line for name in self.study.comparisons if (line := line_of(self.study, name))]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for line in self.lines for name in line.tiles))

    @property
    def heading(self) -> str:
        if not self.study.is_mapped:
            return "Each method's lead over base, with no registered verdicts"
        rows = [line.overall.row for line in self.lines if line.overall]
        margins = (
            numbers.margin(row.margin, self.study.metric(row.regime, row.metric)) for row in rows
        )
        methods = numbers.listing(row.method for row in rows)
        return f"The lead of {methods} over each comparator; margin {numbers.listing(margins)}"

    def legend(self) -> dict[str, str]:
        """The mark and the fill of each verdict that the map shows."""
        shown = {tile.verdict for line in self.lines for tile in line.tiles.values()}
        return {
            f"{mark} {in_words(verdict)}": FILLS.get(verdict, NO_FILL)
            for verdict, mark in MARKS.items()
            if mark and verdict in shown
        }
