"""What the report knows of one study. Every mean is derived here, from the store's parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from geoaft.gates.amendments import gates_ever
from geoaft.gates.audit import Finding, audit
from geoaft.gates.comparison import final_scores
from geoaft.gates.kinds import Kind, kinds_of_change
from geoaft.gates.reproduction import Reproduction
from geoaft.gates.results import Results
from geoaft.gates.statistics import Scores
from geoaft.measures import Metric
from geoaft.protocol.lock import Revision
from geoaft.report import numbers
from geoaft.report.growth import Growth, growths
from geoaft.report.regimes import is_synthetic
from geoaft.report.roles import GEOMETRY, in_order, role_of
from geoaft.store.record import COUNTED_COSTS, DIVERGED, PROBED_COSTS, STEPS

Row = Any
"""A row of gates.parquet or of map.parquet."""


@dataclass(frozen=True)
class CellSummary:
    method: str
    by_seed: Scores | None
    """The main metric for each final seed, or None if the cell has no complete result."""
    costs: dict[str, float | None]
    choice: dict[str, Any]
    edges: list[str]
    diverged: int
    diverged_in_search: int
    learned: dict[str, float]
    """The median over seeds of each number that describes a fit."""

    @property
    def mean(self) -> float | None:
        return None if self.by_seed is None else float(self.by_seed.mean())


@dataclass(frozen=True)
class Study:
    results: Results
    published: bool
    reproduction: Reproduction | None
    findings: Sequence[Finding] = ()
    """The audit of its results, if that is already done."""

    @property
    def name(self) -> str:
        return self.results.folder.name

    @property
    def source(self) -> str:
        return "published" if self.published else "this run"

    @property
    def plan(self) -> Revision:
        return self.results.lock.current

    @property
    def teachers(self) -> list[str]:
        """The synthetic regimes."""
        return [name for name, regime in self.plan.regimes.items() if is_synthetic(regime)]

    @property
    def synthetic(self) -> bool:
        return len(self.teachers) == len(self.plan.regimes)

    @property
    def confidence(self) -> str:
        return f"{100 - 200 * self.plan.protocol.statistics.alpha:g}%"

    @cached_property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings or audit(self.results) if finding.problems]

    def tally(self) -> str:
        return numbers.tally(rows[0].verdict for rows in self.gates)

    def plan_with(self, regime: str, *methods: str) -> Revision:
        """The last revision that has these, since a withdrawn gate's may be gone."""
        plans = reversed(self.results.lock.revisions)
        holding = (p for p in plans if regime in p.regimes and p.methods.keys() >= set(methods))
        return next(holding, self.plan)

    def metric(self, regime: str, name: str | None = None) -> Metric:
        planned = self.plan_with(regime).regimes.get(regime)
        found = planned and planned.metrics.get(name or planned.main_metric)
        return found or Metric(higher_is_better=True)

    def units(self, regime: str) -> str:
        return numbers.units(self.plan.regimes[regime].main_metric, self.metric(regime))

    def by_units(self) -> dict[str, list[str]]:
        """Regimes that can share an axis."""
        groups: dict[str, list[str]] = {}
        for regime in self.plan.regimes:
            groups.setdefault(self.units(regime), []).append(regime)
        return groups

    def methods_in(self, regimes: list[str]) -> list[str]:
        return [m for m in in_order(self.plan) if any(m in self.cells[r] for r in regimes)]

    def subject(self, regime: str) -> str:
        """The method that others are set against: the map's, or else a geometry."""
        rule, cells = self.plan.protocol.map, self.cells[regime]
        return rule.method if rule and rule.method in cells else next(iter(cells))

    @cached_property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(map(self.subject, self.plan.regimes)))

    def is_geometry(self, method: str) -> bool:
        return role_of(self.plan, method) is GEOMETRY

    def anchor(self, regime: str, method: str = "") -> str:
        """The id of a regime's evidence, or of a method's row in it. It holds no user's text."""
        places = [list(self.plan.regimes).index(regime)]
        places += [list(self.plan.methods).index(method)] if method else []
        return ".".join(["evidence", self.name, *map(str, places)])

    @cached_property
    def gates(self) -> list[list[Row]]:
        """Each gate's rows, one for each comparator."""
        groups: dict[tuple[Any, Any], list[Row]] = {}
        for row in self.results.gates.itertuples():
            groups.setdefault((row.gate, row.regime), []).append(row)
        place = {regime: number for number, regime in enumerate(self.plan.regimes)}
        return sorted(groups.values(), key=lambda g: (g[0].gate, place.get(g[0].regime, -1)))

    def gate_anchor(self, gate: list[Row]) -> str:
        place = next(number for number, rows in enumerate(self.gates) if rows is gate)
        return f"gate.{self.name}.{place}"

    @cached_property
    def comparisons(self) -> dict[str, list[Row]]:
        """The map's rows by regime, but for those whose method is not registered there."""
        found: dict[str, list[Row]] = {}
        rows: list[Row] = list(self.results.map.itertuples())
        for row in rows:
            if row.method in self.cells.get(row.regime, ()) and row.comparator in self.plan.methods:
                found.setdefault(row.regime, []).append(row)
        return found

    @cached_property
    def kinds(self) -> list[Kind]:
        return kinds_of_change(self.plan, self.results.store)

    @cached_property
    def growths(self) -> list[Growth]:
        return growths(self.plan, self.results.store) if self.plan.protocol.map else []

    def reference(self, gate: Row) -> str | None:
        """The regime that a contrast sets its own against."""
        wording = gates_ever(self.results.lock.revisions).get((gate.gate, gate.regime))
        return wording.reference if wording else None

    @cached_property
    def cells(self) -> dict[str, dict[str, CellSummary]]:
        rows, order = self.results.store.rows, in_order(self.plan)
        facts = rows[rows["split"].isna()]
        medians = facts[(facts["phase"] == "final") & ~facts["metric"].isin([DIVERGED, STEPS])]
        learned: dict[tuple[str, str], dict[str, float]] = {}
        groups = medians.groupby(["regime", "method", "metric"], as_index=False)
        for regime, method, metric, value in groups["value"].median().to_numpy():
            learned.setdefault((regime, method), {})[metric] = value
        failures = facts[facts["metric"] == DIVERGED].groupby(["regime", "method", "phase"])
        diverged = failures["value"].sum().to_dict()
        return {
            name: {
                m: self._cell(name, m, learned.get((name, m), {}), diverged)
                for m in order
                if m in regime.parameters
            }
            for name, regime in self.plan.regimes.items()
        }

    def _cell(
        self, regime: str, method: str, learned: dict[str, float], diverged: dict[Any, float]
    ) -> CellSummary:
        plan, store = self.plan, self.results.store
        main = plan.regimes[regime].main_metric
        scores = final_scores(plan, store, regime, method, main)
        trial = store.chosen_trial(regime, method, main)
        if not plan.is_searched(regime, method) or trial not in range(plan.protocol.search.trials):
            trial = None
        return CellSummary(
            method,
            None if scores is None else scores.reshape(len(scores), -1).mean(1),
            {name: store.cost(regime, method, name) for name in (*COUNTED_COSTS, *PROBED_COSTS)},
            {} if trial is None else plan.choice(method, trial),
            [] if trial is None else plan.edges(method, trial),
            int(diverged.get((regime, method, "final"), 0)),
            int(diverged.get((regime, method, "search"), 0)),
            learned,
        )
