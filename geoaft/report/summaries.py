"""What the report says of one study. Every mean is derived here, from the store's parts."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from geoaft.gates.audit import Finding, audit
from geoaft.gates.comparison import final_scores
from geoaft.gates.decisions import METHOD_BETTER
from geoaft.gates.kinds import Kind, kinds_of_change
from geoaft.gates.reproduction import Reproduction
from geoaft.gates.results import Results
from geoaft.gates.statistics import Scores
from geoaft.measures import Metric
from geoaft.protocol.lock import Revision
from geoaft.store.record import COUNTED_COSTS, DIVERGED, PROBED_COSTS, STEPS


@dataclass(frozen=True)
class CellSummary:
    method: str
    by_seed: Scores | None
    """The main metric for each final seed, or None if the cell has no complete result."""
    costs: list[float | None]
    choice: dict[str, Any]
    edges: list[str]
    diverged: int
    diverged_in_search: int
    learned: dict[str, float]
    """The median over seeds of each number that describes a fit."""


@dataclass(frozen=True)
class Study:
    results: Results
    published: bool
    reproduction: Reproduction | None

    @property
    def name(self) -> str:
        return self.results.folder.name

    @property
    def source(self) -> str:
        return "published" if self.published else "this run"

    @property
    def plan(self) -> Revision:
        return self.results.lock.current

    @cached_property
    def faults(self) -> list[Finding]:
        return [finding for finding in audit(self.results) if finding.problems]

    def methods_in(self, regimes: list[str]) -> list[str]:
        return [m for m in self.plan.methods if any(m in self.cells[r] for r in regimes)]

    def tally(self) -> str:
        counts = Counter(self.results.verdicts()["verdict"])
        order = ("passed", "failed", "inconclusive", "incomplete", "invalid")
        return ", ".join(f"{counts[name]} {name}" for name in order if counts[name]) or "none"

    def metric(self, regime: str, name: str | None = None) -> Metric:
        """As last registered, since a withdrawn gate's regime may be gone."""
        plans = [plan for plan in self.results.lock.revisions if regime in plan.regimes]
        found = [
            plan.regimes[regime].metrics.get(name or plan.regimes[regime].main_metric)
            for plan in plans
        ]
        return next(filter(None, reversed(found)), Metric(higher_is_better=True))

    def gates(self) -> list[list[Any]]:
        groups = self.results.gates.groupby(["gate", "regime"], sort=False)
        place = {regime: number for number, regime in enumerate(self.plan.regimes)}
        gates: list[list[Any]] = [list(rows.itertuples()) for _, rows in groups]
        return sorted(gates, key=lambda rows: (rows[0].gate, place.get(rows[0].regime, -1)))

    @cached_property
    def kinds(self) -> dict[tuple[str, str], list[Kind]]:
        """By regime and geometry."""
        rows: dict[tuple[str, str], list[Kind]] = {}
        for kind in kinds_of_change(self.plan, self.results.store):
            rows.setdefault((kind.regime, kind.method), []).append(kind)
        return rows

    def theory(self) -> list[tuple[str, CellSummary]]:
        """The classified geometries, and the bilinear methods beside the first of them."""
        rule, rows = self.plan.protocol.kinds, list(self.kinds)
        ladders = [] if rule is None else [*rule.against.values()]
        bilinear = [m for each in ladders if each.exact == "beyond_bilinear" for m in each.methods]
        rows += [(regime, method) for regime, _ in rows[:1] for method in bilinear]
        cells = [(regime, self.cells[regime].get(method)) for regime, method in rows]
        return [(regime, cell) for regime, cell in cells if cell and "line_rank" in cell.learned]

    def map_rows(self) -> dict[Any, list[Any]]:
        groups = self.results.map.groupby("regime", sort=False)
        return {regime: list(rows.itertuples()) for regime, rows in groups}

    @staticmethod
    def better_than_all(cells: list[Any]) -> bool:
        return all(cell.verdict == METHOD_BETTER for cell in cells)

    @cached_property
    def cells(self) -> dict[str, dict[str, CellSummary]]:
        rows = self.results.store.rows
        facts = rows[(rows["phase"] == "final") & rows["split"].isna()]
        facts = facts[~facts["metric"].isin([DIVERGED, STEPS])]
        learned: dict[tuple[str, str], dict[str, float]] = {}
        medians = facts.groupby(["regime", "method", "metric"], as_index=False)["value"].median()
        for regime, method, metric, value in medians.to_numpy():
            learned.setdefault((regime, method), {})[metric] = value
        return {
            name: {m: self._cell(name, m, learned.get((name, m), {})) for m in regime.parameters}
            for name, regime in self.plan.regimes.items()
        }

    def _cell(self, regime: str, method: str, learned: dict[str, float]) -> CellSummary:
        plan, store = self.plan, self.results.store
        main = plan.regimes[regime].main_metric
        scores = final_scores(plan, store, regime, method, main)
        trial = store.chosen_trial(regime, method, main)
        if not plan.is_searched(regime, method) or trial not in range(plan.protocol.search.trials):
            trial = None
        diverged, in_search = (
            int(store.select(regime, method, phase, DIVERGED)["value"].sum())
            for phase in ("final", "search")
        )
        return CellSummary(
            method,
            None if scores is None else scores.reshape(len(scores), -1).mean(1),
            [store.cost(regime, method, name) for name in (*COUNTED_COSTS, *PROBED_COSTS)],
            {} if trial is None else plan.choice(method, trial),
            [] if trial is None else plan.edges(method, trial),
            diverged,
            in_search,
            learned,
        )
