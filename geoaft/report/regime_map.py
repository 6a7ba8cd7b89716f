"""The regime map across studies: a row for each regime, and comparators lined up by role."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import pandas as pd

from geoaft.gates import map_rule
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
    PAYS,
)
from geoaft.protocol.plan import Plan
from geoaft.report import limits, numbers, regimes
from geoaft.report.roles import ROLES, Role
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
ROW_MARKS = {PAYS: "yes", DOES_NOT_PAY: "no", map_rule.OPEN: "open", EXPLORATORY: ""}
FILLS = {
    METHOD_BETTER: ("#bcdaf2", "#9cc7e9", "#74b0de"),
    NO_WORSE: ("#e0edf8",) * 3,
    EQUIVALENT: ("#d9dadc",) * 3,
    NO_BETTER: ("#fdebd9",) * 3,
    COMPARATOR_BETTER: ("#fbd3a9", "#f8bf84", "#f3a45c"),
}
_ROW_FILLS = {PAYS: FILLS[METHOD_BETTER][1], DOES_NOT_PAY: FILLS[COMPARATOR_BETTER][0]}
SHADES = (3, 10)
"""A fill darkens at each of these multiples of the margin."""
_NO_FILL = "#f6f6f4"


@dataclass(frozen=True)
class Tile:
    """One method against one comparator in one regime."""

    row: Row
    role: Role
    lead: str
    anchor: str
    registered: bool
    """Whether the comparator runs in this regime."""

    @property
    def verdict(self) -> str:
        return verdict_of(self.row)

    @property
    def decided(self) -> bool:
        return self.verdict in FILLS

    @property
    def text(self) -> str:
        if not self.registered:
            return ""
        if self.verdict == NOT_RUN:
            return NOT_RUN + self.dagger
        return (
            f"{MARKS[self.verdict]} {self.lead}{'*' * bool(ahead(self.row))}{self.dagger}".strip()
        )

    @property
    def dagger(self) -> str:
        return "†" if self.row.amended else ""

    @property
    def meaning(self) -> str:
        later = text_of(self.row.exploratory_verdict)
        parts = (
            self.verdict,
            ahead(self.row) and f"{ahead(self.row)} is ahead",
            later and f"exploratory: {later}",
        )
        return f"{self.row.comparator}: {'; '.join(filter(None, parts))}"

    @property
    def fill(self) -> str:
        if not self.decided:
            return _NO_FILL
        size = abs(self.row.estimate)
        return FILLS[self.verdict][sum(size >= times * self.row.margin for times in SHADES)]


class Overall(Tile):
    """A row's verdict, on the tile of its strongest comparator."""

    @property
    def verdict(self) -> str:
        return str(self.row.row_verdict)

    @property
    def decided(self) -> bool:
        return self.verdict in _ROW_FILLS

    @property
    def text(self) -> str:
        return f"{ROW_MARKS[self.verdict]} {self.lead}{self.dagger}".strip()

    @property
    def meaning(self) -> str:
        later = text_of(self.row.exploratory_row_verdict)
        return f"{self.row.comparator}: strongest comparator; {self.verdict}" + (
            later and f"; exploratory: {later}"
        )

    @property
    def fill(self) -> str:
        return _ROW_FILLS.get(self.verdict, _NO_FILL)


def verdict_of(row: Row) -> str:
    if pd.isna(row.estimate) and row.verdict != EXPLORATORY:
        return NOT_RUN
    if row.verdict not in MARKS:
        return UNJUDGED
    return IDLE if row.verdict == EQUIVALENT and row.nothing_learned else str(row.verdict)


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
    stem: str
    """Given on a stem's first line only."""
    about: str
    """The task, architecture and metric, given on a stem's second line if it has one."""
    constraint: str
    tiles: tuple[Tile, ...]

    @property
    def title(self) -> str:
        return self.study.title(self.regime)

    @property
    def plan(self) -> Plan:
        return self.study.plan_with(self.regime)

    @property
    def synthetic(self) -> bool:
        return regimes.is_synthetic(self.plan.regimes[self.regime])

    @cached_property
    def overall(self) -> Overall | None:
        if not self.study.is_mapped:
            return None
        tile = strongest([each for each in self.tiles if each.verdict != EXPLORATORY] or self.tiles)
        return Overall(tile.row, tile.role, tile.lead, tile.anchor, registered=True)

    def under(self, role: Role) -> list[Tile]:
        return [tile for tile in self.tiles if tile.role is role]


@dataclass(frozen=True)
class Block:
    study: Study
    lines: list[Line]

    @property
    def heading(self) -> str:
        if not self.study.is_mapped:
            return "each method against base, with no registered verdicts"
        rows = [line.tiles[0].row for line in self.lines]
        margins = (numbers.margin(row.margin, self.study.metric(row.regime)) for row in rows)
        methods = numbers.listing(row.method for row in rows)
        return f"lead of {methods}, margin {numbers.listing(margins)}"

    def names(self, role: Role) -> list[str]:
        names = (tile.row.comparator for line in self.lines for tile in line.under(role))
        return list(dict.fromkeys(names))

    def slots(self, line: Line, role: Role) -> list[Tile | None]:
        """A line's tile under each name. After an amendment, a line may lack some."""
        tiles = {tile.row.comparator: tile for tile in line.under(role)}
        return [tiles.get(name) for name in self.names(role)]


@dataclass(frozen=True)
class RegimeMap:
    blocks: list[Block]

    @classmethod
    def of(cls, studies: Sequence[Study]) -> "RegimeMap":
        """A study that registers kinds of change in place of a map is left to its own table."""
        mapped = [study for study in studies if study.is_mapped or not study.kinds]
        return cls([Block(study, lines) for study in mapped if (lines := list(_lines(study)))])

    @cached_property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block.lines]

    @cached_property
    def columns(self) -> dict[Role, int]:
        """Each role in use, with the most comparators that one study has in it."""
        widths = {r: max((len(b.names(r)) for b in self.blocks), default=0) for r in ROLES}
        return {role: width for role, width in widths.items() if width}

    @cached_property
    def caveats(self) -> list[str]:
        return list(limits.caveats(*(block.study.plan for block in self.blocks)))

    def legend(self) -> dict[str, str]:
        """The mark and the fill of each verdict that the map shows."""
        shown = {tile.verdict for line in self.lines for tile in line.tiles}
        return {
            f"{MARKS[verdict]} {verdict}": FILLS.get(verdict, (_NO_FILL,) * 3)[1]
            for verdict, mark in MARKS.items()
            if mark and verdict in shown
        }


def _lines(study: Study) -> Iterator[Line]:
    groups = [
        (regime, [_tile(study, row) for row in group])
        for regime, rows in study.comparisons.items()
        for group in ([rows] if study.is_mapped else [[row] for row in rows])
    ]
    stems = {name: study.plan_with(name).regimes[name].setting.stem for name, _ in groups}
    for stem, each in groupby(groups, lambda group: stems[group[0]]):
        members = list(each)
        for number, (regime, tiles) in enumerate(members):
            plan, method = study.plan_with(regime), "" if study.is_mapped else tiles[0].row.method
            constraint = ", ".join(filter(None, (regimes.constraint(plan, regime), method)))
            about = f"{regimes.architecture(plan, regime)} · {plan.regimes[regime].main_metric}"
            labels = (stem * (number == 0), about * (number == min(1, len(members) - 1)))
            yield Line(study, regime, *labels, constraint, tuple(tiles))


def _tile(study: Study, row: Row) -> Tile:
    return Tile(
        row,
        study.role(row.comparator),
        numbers.brief(row.estimate, study.metric(row.regime), row.margin),
        study.anchor(row.regime, row.comparator if study.is_mapped else row.method),
        study.runs(row.regime, row.comparator),
    )
