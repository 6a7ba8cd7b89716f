"""Which regimes one gate may average."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from geoaft.errors import InputError, unknown
from geoaft.protocol.plan import Plan, Regime
from geoaft.protocol.schema import Gate

IN_THE_DATAS_UNITS = {"mse": "spearman", "rmse": "spearman", "mae": "spearman"}
IN_THE_DATAS_UNITS |= {"perplexity": "loss"}
"""Metrics whose differences have another size on every data set, and what to pool instead."""


def pooled_regimes(names: Sequence[str], regimes: Mapping[str, Regime]) -> list[str]:
    """In the plan's order. The name of a sweep stands for each of its regimes."""
    found: list[str] = []
    for name in names:
        named = [key for key, regime in regimes.items() if name in (key, regime.setting.stem)]
        if not named:
            known = {*regimes, *(regime.setting.stem for regime in regimes.values())}
            raise InputError(unknown("regime", name, known))
        if repeated := [key for key in named if key in found]:
            raise InputError(f"{repeated[0]!r} would count twice; list it or its sweep, once")
        found += named
    if len(found) < 2:
        raise InputError("a list needs two regimes or more to average; name one without brackets")
    return [name for name in regimes if name in found]


def check_pool(plan: Plan, gate: Gate) -> None:
    for first, second in combinations(gate.pooled, 2):
        both, regimes = f"{first!r} and {second!r}", (plan.regimes[first], plan.regimes[second])
        names = (plan.metric_of(gate, first), plan.metric_of(gate, second))
        if any(regime.awaits_scores for regime in regimes):  # the gate checks again, later
            continue
        _check_scale(both, names, *regimes)
        _check_test_sets(both, names, *regimes)


def _check_scale(both: str, names: tuple[str, str], ours: Regime, theirs: Regime) -> None:
    """Fractions have no units, so any two will do. Other metrics must be one and the same."""
    one, other = ours.metrics[names[0]], theirs.metrics[names[1]]
    if one.fraction and other.fraction:
        return
    if names[0] != names[1] or (one.sign, one.fraction) != (other.sign, other.fraction):
        raise InputError(
            f"{both} are measured by {names[0]!r} and {names[1]!r}, which are not on one scale; "
            "name a metric that both measure alike, or give each regime its own gate",
            "metric",
        )
    data = ours.setting.options.get("data")
    if names[0] in IN_THE_DATAS_UNITS and not (data and data == theirs.setting.options.get("data")):
        raise InputError(
            f"{names[0]!r} is in each data set's own units, so {both} are not on one scale; "
            f"pool one such as {IN_THE_DATAS_UNITS[names[0]]!r}, or give each its own gate",
            "metric",
        )


def _check_test_sets(both: str, names: tuple[str, str], ours: Regime, theirs: Regime) -> None:
    """Two test sets must be the same or apart, since an overlap would count examples twice."""
    digests = {each.setting.data.test_digest for each in (ours, theirs)}
    if None in digests:
        return
    if len(digests) == 2 and _data_hashes(ours) & _data_hashes(theirs):
        raise InputError(
            f"{both} draw different test sets from the same data, and these may overlap; "
            "give them the same splits",
            "regime",
        )
    is_mean = {each.metrics[n].per_example for each, n in zip((ours, theirs), names, strict=True)}
    if len(digests) == 1 and len(is_mean) == 2:
        raise InputError(
            f"{both} share a test set, but {names[0]!r} and {names[1]!r} cannot be averaged "
            "example by example; name one metric",
            "metric",
        )


def _data_hashes(regime: Regime) -> set[str]:
    options, hashes = regime.setting.options, regime.setting.data.hashes
    if regime.setting.runner or not options.get("data"):
        return set()
    return {digest for name, digest in hashes.items() if name != options.get("model")}
