"""The regime map across studies: a row for each regime, and comparators lined up by role."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import pandas as pd

from geoaft.gates.decisions import COMPARATOR_BETTER, METHOD_BETTER
from geoaft.report import limits, numbers, regimes
from geoaft.report.roles import ROLES, Role, role_of
from geoaft.report.summaries import Row, Study

EQUIVALENT, INCONCLUSIVE, NOT_RUN = "equivalent", "inconclusive", "not run"
IDLE, UNJUDGED = "neither learned", "no registered verdict"
MARKS = {
    COMPARATOR_BETTER: "▼",
    EQUIVALENT: "=",
    IDLE: "∅",
    INCONCLUSIVE: "?",
    NOT_RUN: "",
    UNJUDGED: "",
    METHOD_BETTER: "▲",
}
"""From the least favourable to the most. The first in a row is its verdict against all."""
FILLS = {
    METHOD_BETTER: ("#d3e7f7", "#a6cdec", "#74b0de"),
    COMPARATOR_BETTER: ("#fde3c8", "#f9c590", "#f3a45c"),
    EQUIVALENT: ("#d9dadc",) * 3,
}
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
        text = NOT_RUN if self.verdict == NOT_RUN else f"{MARKS[self.verdict]} {self.lead}".strip()
        return f"{text}†" if self.row.amended else text

    @property
    def fill(self) -> str:
        if not self.decided:
            return _NO_FILL
        size = abs(self.row.estimate)
        return FILLS[self.verdict][sum(size >= times * self.row.margin for times in SHADES)]


def verdict_of(row: Row) -> str:
    if pd.isna(row.estimate):
        return NOT_RUN
    if row.verdict not in MARKS:
        return UNJUDGED
    return IDLE if row.verdict == EQUIVALENT and row.nothing_learned else str(row.verdict)


def least_favourable(tiles: Sequence[Tile]) -> Tile:
    order = list(MARKS)
    return min(tiles, key=lambda tile: (order.index(tile.verdict), tile.row.estimate))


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
        return regimes.title(self.study.plan, self.regime)

    @property
    def synthetic(self) -> bool:
        return regimes.is_synthetic(self.study.plan.regimes[self.regime])

    @cached_property
    def overall(self) -> Tile | None:
        """The tile that decides the verdict against all comparators."""
        tile = least_favourable(self.tiles)
        if tile.verdict == UNJUDGED or self.study.plan.protocol.map is None:
            return None
        return replace(tile, registered=True)

    def under(self, role: Role) -> list[Tile]:
        return [tile for tile in self.tiles if tile.role is role]


@dataclass(frozen=True)
class Block:
    study: Study
    lines: list[Line]

    @property
    def heading(self) -> str:
        if (rule := self.study.plan.protocol.map) is None:
            return "each method against base, with no registered verdicts"
        plan = self.study.plan
        margins = (
            numbers.scale(self.study.metric(line.regime)) * (plan.map_margin(line.regime) or 0)
            for line in self.lines
        )
        return f"lead of {rule.method}, margin {numbers.listing(f'{m:.4g}' for m in margins)}"

    def names(self, role: Role) -> list[str]:
        return [tile.row.comparator for tile in self.lines[0].under(role)]


@dataclass(frozen=True)
class RegimeMap:
    blocks: list[Block]

    @classmethod
    def of(cls, studies: Sequence[Study]) -> "RegimeMap":
        """A study that registers kinds of change in place of a map is left to its own table."""
        mapped = [study for study in studies if study.plan.protocol.map or not study.kinds]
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
            for verdict in (METHOD_BETTER, COMPARATOR_BETTER, EQUIVALENT, IDLE, INCONCLUSIVE)
            if verdict in shown
        }


def _lines(study: Study) -> Iterator[Line]:
    plan = study.plan
    groups = [
        (regime, [_tile(study, row) for row in group])
        for regime, rows in study.comparisons.items()
        for group in ([rows] if plan.protocol.map else [[row] for row in rows])
    ]
    for stem, each in groupby(groups, lambda group: plan.regimes[group[0]].setting.stem):
        members = list(each)
        for number, (regime, tiles) in enumerate(members):
            method = "" if plan.protocol.map else tiles[0].row.method
            constraint = ", ".join(filter(None, (regimes.constraint(plan, regime), method)))
            about = f"{regimes.architecture(plan, regime)} · {plan.regimes[regime].main_metric}"
            labels = (stem * (number == 0), about * (number == min(1, len(members) - 1)))
            yield Line(study, regime, *labels, constraint, tuple(tiles))


def _tile(study: Study, row: Row) -> Tile:
    registered = row.comparator in study.cells[row.regime]
    other = row.comparator if study.plan.protocol.map else row.method
    return Tile(
        row,
        role_of(study.plan, row.comparator),
        numbers.brief(row.estimate, study.metric(row.regime), row.margin),
        study.anchor(row.regime, other),
        registered,
    )
