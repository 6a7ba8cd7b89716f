"""What the report knows of one study. Every mean is derived here, from the store's parts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import fsum, isclose
from typing import Any

import pandas as pd

from geoaft.gates import trust
from geoaft.gates.audit import Finding, audit
from geoaft.gates.comparison import SEEDS, final_scores, identical_methods, tested_over
from geoaft.gates.history import Stored
from geoaft.gates.judging import gates_ever
from geoaft.gates.kinds import Kind
from geoaft.gates.reproduction import Reproduction
from geoaft.gates.results import Results
from geoaft.gates.statistics import Scores
from geoaft.measures import Metric
from geoaft.protocol.lock import Revision
from geoaft.protocol.schema import KindsRule
from geoaft.report import numbers
from geoaft.report.growth import Growth, growths
from geoaft.report.regimes import constraint, is_synthetic, title
from geoaft.report.roles import GEOMETRY, Role, in_order, role_of
from geoaft.store.record import COUNTED_COSTS, DIVERGED, PROBED_COSTS, STEPS

Row = Any
"""A row of gates.parquet or of map.parquet."""


def text_of(value: Any) -> str:
    """A text column's value, which pandas gives as NaN where it is null."""
    return value if isinstance(value, str) else ""


def tally(gates: Sequence[Row]) -> str:
    """The verdicts that stand and, apart from them, what later amendments gave."""
    counted = numbers.tally(gate.verdict for gate in gates)
    later = [text for gate in gates if (text := text_of(gate.exploratory_verdict))]
    return f"{counted} (exploratory, after amendment: {numbers.tally(later)})" if later else counted


@dataclass(frozen=True)
class CellSummary:
    method: str
    by_seed: Scores | None
    """The main metric for each final seed, or None if the cell has no complete result."""
    costs: dict[str, float | None]
    choice: str
    """What was chosen on validation, and by how many seeds if they differ."""
    edges: list[str]
    """The options that some seed chose at the grid's edge, with no tie inside it."""
    choices_at_edge: int
    choices: int
    diverged: int
    diverged_in_search: int
    learned: dict[str, float]
    """The median over seeds of each number that describes a fit."""

    @property
    def mean(self) -> float | None:
        return None if self.by_seed is None else float(self.by_seed.mean())

    @property
    def cost(self) -> str:
        size, time = self.costs["trainable_parameters"], self.costs["wall_seconds"]
        if size == 0:
            return "no training"
        parts = (numbers.size(size) if size else "", numbers.seconds(time) if time else "")
        return ", ".join(filter(None, parts))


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
    def synthetic(self) -> bool:
        return all(map(is_synthetic, self.plan.regimes.values()))

    @property
    def confidence(self) -> str:
        return f"{100 - 200 * self.plan.protocol.statistics.alpha:g}%"

    @property
    def claim_confidence(self) -> str:
        return f"{100 - 200 * self.first_plan.protocol.statistics.alpha:g}%"

    @property
    def score_confidence(self) -> str:
        return f"{100 - 100 * self.plan.protocol.statistics.alpha:g}%"

    @cached_property
    def checks(self) -> Sequence[Finding]:
        return self.findings or audit(self.results)

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.checks if finding.problems]

    @property
    def map_confidence(self) -> str:
        """Of all the intervals in a row of the map at once."""
        return f"{100 - 100 * self.first_plan.protocol.statistics.alpha:g}%"

    @property
    def first_plan(self) -> Revision:
        """The protocol as it stood at the first test score."""
        return self.results.lock.revisions[self.results.rounds[0].revision]

    @property
    def has_one_seed(self) -> bool:
        return len(self.first_plan.protocol.seeds.final) == 1

    @cached_property
    def without_examples(self) -> list[str]:
        """The regimes whose seeds share a test set, and have only one score each on it."""
        plan, store = self.plan, self.results.store
        return [
            name
            for name, regime in plan.regimes.items()
            if any(
                scores is not None and tested_over(regime.design, scores) == SEEDS
                for method in regime.parameters
                for scores in [final_scores(plan, store, name, method, regime.main_metric)]
            )
        ]

    @property
    def is_exploratory(self) -> bool:
        """Whether today's scores follow an amendment that came after test scores."""
        return len(self.results.rounds) > 1

    @cached_property
    def is_mapped(self) -> bool:
        return bool(self.results.map["verdict"].notna().any())

    def tally(self) -> str:
        return tally([rows[0] for rows in self.gates])

    def identical(self) -> list[str]:
        found = (
            (r, identical_methods(self.plan, self.results.store, r)) for r in self.plan.regimes
        )
        return [
            f"{numbers.listing(methods)} have identical test scores in {regime}, "
            "so whatever sets them apart had no effect."
            for regime, groups in found
            for methods in groups
        ]

    def plan_with(self, regime: str, *methods: str) -> Revision:
        """The last revision that has these, since an amendment may have removed them."""
        plans, regime = reversed(self.results.lock.revisions), self.regimes_of(regime)[0]
        holding = (p for p in plans if regime in p.regimes and p.methods.keys() >= set(methods))
        return next(holding, self.plan)

    def stored_at(self, revision: int) -> Stored | None:
        """The scores that a revision's verdicts came from, if they are still here."""
        found = (self.results, *self.results.earlier)
        return next((each for each in found if each.lock.amendments == revision), None)

    def regimes_of(self, place: str) -> tuple[str, ...]:
        """Where a gate stands: one regime, or those that it averages."""
        return self._pools.get(place, (place,))

    @cached_property
    def _pools(self) -> dict[str, tuple[str, ...]]:
        gates = gates_ever(self.results.lock.revisions).values()
        return {gate.place: gate.pooled for gate in gates if gate.pooled}

    def title(self, regime: str) -> str:
        if not (names := self._pools.get(regime)):
            return title(self.plan_with(regime), regime)
        plans = {name: self.plan_with(name) for name in names}
        stems = numbers.listing((plans[n].regimes[n].setting.stem for n in names), 6)
        level, *others = {constraint(plans[name], name) for name in names}
        if others:
            return f"the mean of {len(names)} settings of {stems}"
        return f"the mean of {stems}" + f" at {level}" * bool(level)

    def runs(self, regime: str, method: str) -> bool:
        """Whether any revision registers this cell."""
        plans = self.results.lock.revisions
        return any(regime in p.regimes and method in p.regimes[regime].parameters for p in plans)

    def metric(self, regime: str, name: str | None = None) -> Metric:
        planned = self.plan_with(regime).regimes.get(self.regimes_of(regime)[0])
        found = planned and planned.metrics.get(name or "", planned.metrics[planned.main_metric])
        return found or Metric(higher_is_better=True)

    def units(self, regime: str, name: str | None = None) -> str:
        name = name or self.plan_with(regime).regimes[regime].main_metric
        return numbers.units(name, self.metric(regime, name))

    def scale(self, regime: str, name: str | None = None) -> str:
        """Equal for scores that can be averaged."""
        metric = self.metric(regime, name)
        if metric.fraction and metric.higher_is_better:
            return "points"
        return self.units(regime, name)

    @cached_property
    def ranked(self) -> dict[str, dict[str, Row]]:
        """The rows of ranking.parquet by regime and method, best first."""
        found: dict[str, dict[str, Row]] = defaultdict(dict)
        rows: list[Row] = list(self.results.ranking.itertuples())
        for row in (row for row in rows if row.method in self.cells.get(row.regime, ())):
            found[row.regime][row.method] = row
        return found

    def best(self, regime: str) -> list[str]:
        """The methods that could be the best, by their means."""
        rows = self.ranked[regime].values()
        return [row.method for row in rows if not pd.isna(row.in_best_set) and row.in_best_set]

    def searched(self, regime: str, method: str) -> dict[int, dict[int, float]]:
        """By trial and seed, the validation score that chose between trials."""
        rows = self.results.store.select(regime, method, "search", self.plan.selects_by(regime))
        found: dict[int, dict[int, float]] = defaultdict(dict)
        for trial, seed, value in zip(rows.trial, rows.seed, rows.value, strict=True):
            if trial in range(len(self.plan.methods[method].trials)):
                found[int(trial)][int(seed)] = float(value)
        return found

    @property
    def trained_here(self) -> list[str]:
        """The regimes that GeoAFT's own trainer ran."""
        return [name for name, regime in self.plan.regimes.items() if not regime.setting.runner]

    @cached_property
    def after_the_data(self) -> list[str]:
        return list(trust.after_the_data(self.results))

    @cached_property
    def reliances(self) -> list[str]:
        return list(trust.reliances(self.results))

    def by_units(self) -> dict[str, list[str]]:
        """Regimes that can share an axis."""
        groups: dict[str, list[str]] = {}
        for regime in self.plan.regimes:
            groups.setdefault(self.units(regime), []).append(regime)
        return groups

    def methods_in(self, regimes: list[str]) -> list[str]:
        return [m for m in in_order(self.plan) if any(m in self.cells[r] for r in regimes)]

    def subject(self, regime: str) -> str:
        """The method that others are set against: the map's, or else a geometry or a user's own."""
        rule, cells = self.plan.protocol.map, self.cells[regime]
        gated = (
            gate.method for gate in self.plan.gates().values() if regime not in self.trained_here
        )
        return next(m for m in (rule and rule.method, *gated, *cells) if m and m in cells)

    @cached_property
    def own_methods(self) -> dict[str, str]:
        """By regime, where every regime has a subject that runs nowhere else."""
        runs = Counter(method for cells in self.cells.values() for method in cells)
        own = {name: self.subject(name) for name in self.plan.regimes}
        return own if len(own) > 1 and all(runs[method] == 1 for method in own.values()) else {}

    def role(self, method: str) -> Role:
        plans = reversed(self.results.lock.revisions)
        return role_of(next((plan for plan in plans if method in plan.methods), self.plan), method)

    def is_geometry(self, method: str) -> bool:
        return self.role(method) is GEOMETRY

    @cached_property
    def regimes_ever(self) -> list[str]:
        """Today's, and then those that an amendment removed."""
        plans = reversed(self.results.lock.revisions)
        return list(dict.fromkeys(name for plan in plans for name in plan.regimes))

    @cached_property
    def _methods_ever(self) -> list[str]:
        plans = reversed(self.results.lock.revisions)
        return list(dict.fromkeys(name for plan in plans for name in plan.methods))

    def anchor(self, regime: str, method: str = "", table: str = "score") -> str:
        """The id of a regime's evidence, or of a method's row in it. It holds no user's text."""
        place = f"setting-{self.regimes_ever.index(regime)}"
        return f"{place}-{table}-{self._methods_ever.index(method)}" if method else place

    def method_anchor(self, method: str) -> str:
        return f"method-{self._methods_ever.index(method)}"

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
        return f"claim-{place}"

    @cached_property
    def comparisons(self) -> dict[str, list[Row]]:
        """The map's rows by regime, but for those whose method is not registered there."""
        found: dict[str, list[Row]] = {}
        rows: list[Row] = list(self.results.map.itertuples())
        for row in rows:
            if self.runs(row.regime, row.method) and row.comparator in self._methods_ever:
                found.setdefault(row.regime, []).append(row)
        return found

    @property
    def kinds(self) -> list[Kind]:
        return self.results.kinds

    @property
    def kinds_rule(self) -> KindsRule | None:
        rules = (plan.protocol.kinds for plan in (self.first_plan, *self.results.lock.revisions))
        return next(filter(None, rules), None)

    @cached_property
    def growths(self) -> list[Growth]:
        return growths(self.plan, self.results.store) if self.plan.protocol.map else []

    def reference(self, gate: Row) -> str | None:
        """The regime that a contrast sets its own against."""
        wording = gates_ever(self.results.lock.revisions[: gate.revision + 1]).get(
            (gate.gate, gate.regime)
        )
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
        chosen = store.chosen_trials(regime, method) if plan.is_searched(regime, method) else {}
        chosen = {s: t for s, t in chosen.items() if t in range(len(plan.methods[method].trials))}
        trials, searched = Counter(chosen.values()).most_common(), self.searched(regime, method)
        edges = [_edges(plan, method, searched, *fit) for fit in chosen.items()]
        choices = (
            numbers.choice(plan.choice(method, trial))
            + f" ({numbers.count(n, 'seed')})" * (len(trials) > 1)
            for trial, n in trials
        )
        return CellSummary(
            method,
            None if scores is None else scores.reshape(len(scores), -1).mean(1),
            {name: store.cost(regime, method, name) for name in (*COUNTED_COSTS, *PROBED_COSTS)},
            "; ".join(choices),
            sorted({key for keys in edges for key in keys}),
            sum(map(bool, edges)),
            len(edges),
            int(diverged.get((regime, method, "final"), 0)),
            int(diverged.get((regime, method, "search"), 0)),
            learned,
        )


def _edges(
    plan: Revision, method: str, searched: dict[int, dict[int, float]], seed: int, trial: int
) -> list[str]:
    """A tie goes to the first trial, which is no sign that the grid is short."""
    totals = {t: own[seed] if seed in own else fsum(own.values()) for t, own in searched.items()}
    tied = [t for t, total in totals.items() if trial in totals and isclose(total, totals[trial])]
    return plan.edges(method, trial, *tied)
