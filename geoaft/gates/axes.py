"""Whether an advantage grows along each swept axis. This describes, and decides nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from geoaft.gates.comparison import Comparison, compare, contrast
from geoaft.protocol.plan import Plan, regime_name
from geoaft.protocol.variants import combinations
from geoaft.store.metrics import Store


@dataclass(frozen=True)
class AxisContrast:
    stem: str
    axis: str
    regime: str
    """At the axis's last value, which studies make the most constrained."""
    reference: str
    """At its first value."""
    method: str
    comparator: str
    metric: str
    estimate: float | None
    """The advantage in `regime`, less that in `reference`. None if it cannot be had."""
    lower: float | None
    upper: float | None
    """The unadjusted 1 − 2α interval."""
    note: str | None = None
    """Why there is no estimate, or why it should not be trusted."""


def axis_contrasts(plan: Plan, store: Store) -> list[AxisContrast]:
    """A row for each axis, combination of the other axes' values, and comparator of the map."""
    rows = []
    for (stem, axis, regime, reference), sides in product(_ends(plan), plan.map_pairs()):
        planned = plan.regimes[regime]
        if not planned.parameters.keys() >= set(sides):
            continue
        metric, other = planned.main_metric, plan.regimes[reference]
        if metric in other.metrics and planned.is_paired_with(other):
            found = contrast(
                {name: compare(plan, store, name, metric, sides, 0) for name in (regime, reference)}
            )
        else:
            found = Comparison(fault="the two regimes are not scored on the same examples")
        numbers = (found.estimate, *found.interval(plan.protocol.statistics.alpha))
        rows.append(
            AxisContrast(stem, axis, regime, reference, *sides, metric, *numbers, found.fault)
        )
    return rows


def _ends(plan: Plan) -> Iterator[tuple[str, str, str, str]]:
    for stem, entry in plan.protocol.regimes.items():
        for axis, values in entry.sweep.items():
            others = {key: held for key, held in entry.sweep.items() if key != axis}
            for held in [entry.centre] if entry.centre else combinations(others):
                ends = (regime_name(stem, held | {axis: values[n]}, entry.centre) for n in (-1, 0))
                yield from [(stem, axis, next(ends), next(ends))] * (len(values) > 1)
