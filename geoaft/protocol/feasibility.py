"""Refusing claims that could not be tested, or could not pass, whatever the data."""

import math
from itertools import chain, product

from geoaft.errors import InputError, under, unknown
from geoaft.measures import Metric
from geoaft.protocol.plan import Plan, Regime
from geoaft.protocol.pooling import check_pool
from geoaft.protocol.schema import Gate, GateKind

MIN_SEEDS = {"redrawn": 2, "crossed": 5}
"""Below these, a design's test has no variance to use, or does not hold its error rate.

One seed is allowed too where there are examples to test over."""


def check_claims(plan: Plan) -> None:
    for name, gate in plan.protocol.gates.items():
        with under("gates", name):
            if gate.reference:
                _check_contrast(plan, gate, gate.reference)
            elif not plan.places(gate):
                known = {*plan.protocol.regimes, *plan.regimes}
                raise InputError(unknown("regime", gate.regime, known), "regime")
            for regime in chain.from_iterable(map(gate.regimes, plan.places(gate))):
                for method in (gate.method, *gate.comparators):
                    if method not in plan.regimes[regime].parameters:
                        entry = plan.protocol.regimes[plan.regimes[regime].setting.stem]
                        is_first = method in entry.only_first
                        fix = "take it out of `only_first`" if is_first else "add it to its methods"
                        raise InputError(f"{method!r} does not run in {regime!r}; {fix}")
                _check_metric(plan.regimes[regime], plan.metric_of(gate, regime))
                _check_seeds(plan, regime, plan.metric_of(gate, regime))
            check_pool(plan, gate)
            for place in plan.places(gate):
                if fault := margin_fault(gate.margin, plan.scale_of(gate, place), gate.kind):
                    raise InputError(fault, "margin")
    for name, planned in plan.regimes.items():
        stem, kinds = planned.setting.stem, plan.protocol.kinds
        own = plan.protocol.regimes[stem].margin
        for block, margin in (("map", plan.map_margin(name)), ("kinds", kinds and kinds.margin)):
            if margin:
                with under(block):
                    _check_seeds(plan, name, planned.main_metric)
                if fault := margin_fault(margin, planned.metrics[planned.main_metric]):
                    key = ("regimes", stem) if own and block == "map" else (block,)
                    raise InputError(fault, *key, "margin")
    for regime_plan in plan.regimes.values():
        if (chooser := plan.protocol.search.metric) and chooser not in regime_plan.metrics:
            what = f"metric of {regime_plan.setting.stem}"
            raise InputError(unknown(what, chooser, regime_plan.metrics), "search", "metric")
    _check_sign_test(plan)
    _check_exactness_is_measured(plan)


def margin_fault(margin: float, metric: Metric, kind: GateKind = "equivalence") -> str | None:
    """Why a margin decides the verdict by itself, as one typed in points does.

    Half of a fraction's range is all that lies between a coin's score and a perfect one.
    """
    must_exceed = kind in ("superiority", "regime_contrast")
    if not metric.fraction or margin < (1 if must_exceed else 0.5):
        return None
    return (
        f"{margin:g} is {100 * margin:g} points, so the claim could not "
        f"{'pass' if must_exceed else 'fail'}; a margin is a fraction, so for "
        f"{margin:g} point{'s' * (margin != 1)} write {margin / 100:g}"
    )


def _check_contrast(plan: Plan, gate: Gate, reference: str) -> None:
    """Scores can be subtracted only where they are paired by seed and by example."""
    for key, name in (("regime", gate.place), ("reference", reference)):
        if name not in plan.regimes:
            swept = plan.named(name)
            raise InputError(
                f"{name!r} is a whole sweep; name one of its regimes, such as {swept[0]!r}"
                if swept
                else unknown("regime", name, plan.regimes),
                key,
            )
    ours, theirs = plan.regimes[gate.place], plan.regimes[reference]
    both, metric = f"{gate.regime!r} and {reference!r}", str(gate.metric)
    if gate.regime == reference:
        raise InputError(f"{reference!r} is the gate's own regime; name another", "reference")
    if ours.setting.stem != theirs.setting.stem:
        raise InputError(
            f"{both} are not in one sweep, so their seeds are not paired; use `sweep`", "reference"
        )
    if ours.metrics.get(metric) != theirs.metrics.get(metric):
        raise InputError(f"{both} do not both measure {metric!r}; choose another", "metric")
    if not ours.is_paired_with(theirs):
        raise InputError(
            f"{both} are not known to be tested on the same examples; "
            "contrast regimes that share their data and splits",
            "reference",
        )


def _check_metric(regime: Regime, metric: str) -> None:
    if metric not in regime.metrics:
        what = f"{regime.setting.task} metric"
        raise InputError(unknown(what, metric, regime.metrics), "metric")
    if (usable := [*filter(regime.has_examples, regime.metrics)]) and metric not in usable:
        raise InputError(
            f"seeds share this test set, and {metric!r} is not a mean over its examples; "
            f"use one that is, such as {usable[0]!r}",
            "metric",
        )


def _check_seeds(plan: Plan, regime: str, metric: str) -> None:
    seeds, has_examples = len(plan.protocol.seeds.final), plan.regimes[regime].has_examples(metric)
    least = MIN_SEEDS["crossed" if has_examples else "redrawn"]
    if seeds < least and not (has_examples and seeds == 1):
        raise InputError(
            f"a test in {regime!r} needs at least {least} seeds; add to seeds.final"
            + ", or list one for a claim about those trained models alone" * has_examples
        )


def _check_exactness_is_measured(plan: Plan) -> None:
    rule = plan.protocol.kinds
    if rule is None or not any(ladder.exact for ladder in rule.against.values()):
        return
    for regime in plan.regimes.values():
        if regime.parameters.keys() & rule.methods and not regime.setting.options.get("theory"):
            raise InputError(
                "`kinds` asks for exactness, so this needs a synthetic task with `theory: true`",
                "regimes",
                regime.setting.stem,
            )


def _check_sign_test(plan: Plan) -> None:
    """The sign test's p is at least 2^−n. At best, Holm multiplies it by the gates that use it."""
    signed = [
        name
        for (name, place), gate in plan.gates().items()
        if not any(
            plan.regimes[r].has_examples(plan.metric_of(gate, r)) for r in gate.regimes(place)
        )
    ]
    if signed:
        seeds, alpha = len(plan.protocol.seeds.final), plan.protocol.statistics.alpha
        if seeds < (needed := math.ceil(math.log2(len(signed) / alpha))):
            raise InputError(
                f"could not pass: with {seeds} seeds the smallest corrected p is "
                f"{min(1, len(signed) / 2**seeds):.3g}, above alpha {alpha:g}; "
                f"list at least {needed} in seeds.final",
                "gates",
                signed[0],
            )


def budget_warnings(plan: Plan) -> list[str]:
    """Gates that some choice of trials, or scores still to come, would make invalid."""
    warnings = []
    for (name, stands_in), gate in plan.gates().items():
        as_fraction = plan.scale_of(gate, stands_in).model_copy(update={"fraction": True})
        is_unknown = any(plan.regimes[each].awaits_scores for each in gate.regimes(stands_in))
        if is_unknown and (fault := margin_fault(gate.margin, as_fraction, gate.kind)):
            warnings.append(f"gates.{name}.margin: if the scores lie between 0 and 1, {fault}")
        for regime, comparator in product(gate.regimes(stands_in), gate.comparators):
            counts = plan.regimes[regime].parameters
            most, least = max(counts[gate.method]), min(counts[comparator])
            if not gate.within_budget(most, least):
                warnings.append(
                    f"gates.{name}: in {regime}, {gate.method} has {most:,} parameters to "
                    f"{comparator}'s {least:,}, past max_parameter_ratio; the gate would be invalid"
                )
    return warnings
