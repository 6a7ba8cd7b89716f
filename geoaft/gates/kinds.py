"""Which kind of change a geometry is, against each named family of conventional scorers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from geoaft.gates.comparison import compare
from geoaft.gates.decisions import holm
from geoaft.gates.statistics import Difference
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import BASE, KindsRule, Ladder
from geoaft.store.metrics import Store


@dataclass(frozen=True)
class Kind:
    regime: str
    method: str
    against: str
    kind: str
    """exact, economical, matched, not matched, inconclusive, not exact, or not run."""
    p_adjusted: float | None = None
    gap: float | None = None
    """The geometry's lead over the family's best rung."""
    error: float | None = None
    """The largest value over seeds of the family's measure of exactness."""
    exploratory_verdict: str | None = None
    """The kind under a later amendment."""


def kinds_of_change(plan: Plan, store: Store) -> list[Kind]:
    if (rule := plan.protocol.kinds) is None:
        return []
    found = [
        _unadjusted(plan, store, rule, Kind(name, method, against, "not run"), ladder)
        for name, regime in plan.regimes.items()
        for method in rule.methods
        if method in regime.parameters
        for against, ladder in sorted(rule.against.items())
    ]
    adjusted = iter(holm([p for _, p in found if p is not None]))
    alpha = plan.protocol.statistics.alpha
    return [row if p is None else _judged(row, next(adjusted), alpha) for row, p in found]


def _judged(row: Kind, p_adjusted: float, alpha: float) -> Kind:
    if row.kind in ("exact", "not run"):  # neither rests on a test
        return row
    kind = row.kind if p_adjusted <= alpha else "inconclusive"
    return replace(row, kind=kind, p_adjusted=p_adjusted)


def nearest_kind(
    cheap: Sequence[Difference], dear: Sequence[Difference], margin: float
) -> tuple[float, str]:
    """The best supported of three claims, with a p-value that pays for all three.

    A rung is dear from the registered multiple of the geometry's parameters on. It is behind if
    the geometry leads it by more than the margin, and matches if by less.
    """

    def all_behind(rungs: Sequence[Difference]) -> float:
        return max((rung.p_above(margin) for rung in rungs), default=1.0)

    def one_matches(rungs: Sequence[Difference]) -> float:
        return min((rung.p_below(margin) * len(rungs) for rung in rungs), default=1.0)

    p, kind = min(
        (all_behind([*cheap, *dear]), "not matched"),
        (max(all_behind(cheap), one_matches(dear)), "economical"),
        (one_matches(cheap), "matched"),
    )
    return min(1.0, 3 * p), kind


def _unadjusted(
    plan: Plan, store: Store, rule: KindsRule, row: Kind, ladder: Ladder
) -> tuple[Kind, float | None]:
    """The row, and its p-value. A family with no ladder has none, and is only exact or not."""
    regime, method, seeds = row.regime, row.method, plan.protocol.seeds.final
    planned, own = plan.regimes[regime], store.cost(regime, method, "trainable_parameters")
    rungs = [name for name in ladder.methods if name in planned.parameters]
    untested = 1.0 if rungs else None
    # Against `base` too: a geometry that diverged or learned nothing is trivially contained.
    idle = compare(plan, store, regime, planned.main_metric, (method, BASE), rule.margin)
    if own is None or idle.estimate is None:
        return row, untested
    errors = store.final(regime, method, ladder.exact, seeds) if ladder.exact else None
    row = replace(row, error=None if errors is None else float(errors.max()))
    if idle.fault or idle.nothing_learned:
        return replace(row, kind="inconclusive"), untested
    exact = row.error is not None and row.error <= rule.tolerance
    if not rungs:
        return replace(row, kind="exact" if exact else "not exact"), None
    sides: dict[bool, list[Difference]] = {False: [], True: []}
    for name in rungs:
        found = compare(plan, store, regime, planned.main_metric, (method, name), rule.margin)
        count = store.cost(regime, name, "trainable_parameters")
        if found.difference is None or count is None or found.fault:
            kind = "exact" if exact else "not run" if found.estimate is None else "inconclusive"
            return replace(row, kind=kind), untested
        sides[count >= rule.multiple * own].append(found.difference)
    p, kind = nearest_kind(sides[False], sides[True], rule.margin)
    gap = min(difference.mean for side in sides.values() for difference in side)
    return replace(row, kind="exact" if exact else kind, gap=gap), p
