"""A result that has been seen stays. What an amendment gives after that is exploratory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, Literal

from geoaft.protocol.lock import Judged, Row
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import BASE

EXPLORATORY = "exploratory"
"""The verdict of a claim that was not registered before its study's first test score."""
WITHDRAWN = "withdrawn"
"""The exploratory verdict of a claim that an amendment removed."""
GAPS = ("incomplete", "not run")
"""The verdicts of a claim that lacks a result."""
_NUMBERS = ("estimate", "lower", "upper")

Key = tuple[str, ...]
Pair = tuple[str, str]


@dataclass(frozen=True)
class Terms:
    """All that a claim's verdict rests on: its wording, and how each cell is trained."""

    wording: object
    cells: Mapping[Pair, object]

    @classmethod
    def of(cls, plan: Plan, wording: object, pairs: Sequence[Pair]) -> Terms:
        cells = {pair: plan.cell(*pair) for pair in pairs if _runs(plan, *pair)}
        return cls((wording, plan.protocol.statistics), cells)

    def completed_by(self, later: Terms, scored: Sequence[Pair]) -> bool:
        """Whether the later terms change nothing that had a test score."""
        kept = [later.cells.get(p) == cell for p, cell in self.cells.items() if p in scored]
        return not kept or (self.wording == later.wording and all(kept))


def _runs(plan: Plan, regime: str, method: str) -> bool:
    return regime in plan.regimes and method in plan.regimes[regime].parameters


def _gate_terms(plan: Plan, key: Key) -> Terms | None:
    name, regime = key
    if (gate := plan.gates().get((name, regime))) is None:
        return None
    metrics = [plan.metric_of(gate, where) for where in gate.pooled]
    return Terms.of(plan, (gate.model_dump(exclude={"comparators"}), metrics), gate.pairs(regime))


def _map_terms(plan: Plan, key: Key) -> Terms | None:
    (regime,), rule = key, plan.protocol.map
    if rule is None or regime not in plan.regimes:
        return None
    pairs = list(product([regime], (rule.method, *rule.comparators)))
    return Terms.of(plan, (rule.method, plan.map_margin(regime)), pairs)


def _kind_terms(plan: Plan, key: Key) -> Terms | None:
    (regime, method, against), rule = key, plan.protocol.kinds
    if rule is None or method not in rule.methods or against not in rule.against:
        return None
    ladder = rule.against[against]
    pairs = list(product([regime], (method, BASE, *ladder.methods)))
    return Terms.of(plan, (rule.margin, rule.multiple, rule.tolerance, ladder.exact), pairs)


@dataclass(frozen=True)
class Claims:
    """One of the three tables. A claim is the rows that are decided together."""

    table: Literal["gates", "map", "kinds"]
    key: Key
    verdict: str
    """The column that holds it."""
    terms: Callable[[Plan, Key], Terms | None]

    def of(self, judged: Judged) -> dict[Key, list[Row]]:
        claims: dict[Key, list[Row]] = {}
        for row in getattr(judged, self.table):
            if row.get(self.verdict):
                key = tuple(row[column] for column in self.key)
                claims.setdefault(key, []).append(row | {"revision": judged.revision})
        return claims


GATES = Claims("gates", ("gate", "regime"), "verdict", _gate_terms)
MAP = Claims("map", ("regime",), "verdict", _map_terms)
KINDS = Claims("kinds", ("regime", "method", "against"), "kind", _kind_terms)


def standing_rows(claims: Claims, plans: Sequence[Plan], rounds: Sequence[Judged]) -> Iterator[Row]:
    """Each claim as it was first decided, beside what the last round gives if that is amended.

    `rounds` holds the revisions that had test scores, in order, and then the current one.
    """
    found = [claims.of(each) for each in rounds]
    for key in dict.fromkeys(key for each in found for key in each):
        terms = [claims.terms(plan, key) for plan in plans]
        first = _first_decided(claims, terms, rounds, [each.get(key) for each in found])
        latest = found[-1].get(key, [])
        standing = latest if terms[-1] else []
        marks = {"amended": any(each != terms[0] for each in terms), "withdrawn": not standing}
        if first is None:
            last = next(each[key] for each in reversed(found) if key in each)
            rows = [_beside(claims, _unregistered(claims, row), standing) for row in last]
        elif first == len(rounds) - 1:
            rows = latest
        else:
            rows = found[first][key]
            since = terms[rounds[first].revision :]
            # Amending one claim can change another's verdict through the correction.
            moved = [row[claims.verdict] for row in rows] != [row[claims.verdict] for row in latest]
            if moved or any(each != since[0] for each in since):
                marks["amended"] = True
                rows = [
                    _beside(claims, row, standing) for row in rows + _added(claims, rows, standing)
                ]
        yield from (row | marks for row in rows)


def _first_decided(
    claims: Claims,
    terms: Sequence[Terms | None],
    rounds: Sequence[Judged],
    rows: Sequence[list[Row] | None],
) -> int | None:
    """The round whose verdict stands. A gap may be filled later, if nothing else changes."""
    if not rows[0]:
        return None
    for number, (then, later) in enumerate(pairwise(rounds)):
        before, after = terms[then.revision], terms[later.revision]
        has_gap = any(row[claims.verdict] in GAPS for row in rows[number] or ())
        can_fill = before and after and before.completed_by(after, then.cells)
        if not (has_gap and can_fill and rows[number + 1]):
            return number
    return len(rounds) - 1


def _unregistered(claims: Claims, row: Row) -> Row:
    return (
        row
        | {claims.verdict: EXPLORATORY}
        | ({"row_verdict": EXPLORATORY} if claims is MAP else {})
    )


def _added(claims: Claims, rows: list[Row], latest: list[Row]) -> list[Row]:
    """The cells that an amendment added to a row of the map. They leave its verdict alone."""
    if claims is not MAP:
        return []
    known, whole = {row["comparator"] for row in rows}, {"row_verdict": rows[0]["row_verdict"]}
    return [_unregistered(claims, row) | whole for row in latest if row["comparator"] not in known]


def _beside(claims: Claims, row: Row, latest: list[Row]) -> Row:
    twin: dict[str, Any] = next(
        (r for r in latest if r.get("comparator") == row.get("comparator")), {}
    )
    source = twin if claims is MAP or not latest else latest[0]  # a gate has one verdict
    return (
        row
        | {f"exploratory_{name}": twin.get(name) for name in _NUMBERS}
        | {"exploratory_verdict": source.get(claims.verdict, WITHDRAWN)}
        | (
            {"exploratory_row_verdict": latest[0]["row_verdict"] if latest else WITHDRAWN}
            if claims is MAP
            else {}
        )
    )
