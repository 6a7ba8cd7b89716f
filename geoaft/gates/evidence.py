"""What the store says about one gate, before the correction across gates."""

from dataclasses import dataclass
from itertools import product

from geoaft.errors import InputError
from geoaft.gates.advice import Advice, advise
from geoaft.gates.comparison import Comparison, compare, contrast, pool
from geoaft.gates.decisions import Claim
from geoaft.gates.pooling import Noise
from geoaft.gates.power import Prospect
from geoaft.protocol.feasibility import margin_fault
from geoaft.protocol.plan import Plan
from geoaft.protocol.pooling import check_pool
from geoaft.protocol.schema import Gate
from geoaft.store.metrics import Store


@dataclass(frozen=True)
class Evidence:
    comparisons: dict[str, Comparison]
    claim: Claim | None
    untestable: str | None = None
    """`incomplete` or `invalid`, where there is no claim."""
    note: str | None = None

    def p_values(self) -> tuple[float, float]:
        return (self.claim.p_value(), self.claim.p_reversed()) if self.claim else (1.0, 1.0)

    def advice(self, gate: Gate, seeds: int, level: float) -> Advice:
        found = list(self.comparisons.values())
        prospect = Prospect(gate, [Noise.of(each.parts) for each in found], level)
        return advise(prospect, seeds, found[0].examples)


def gather(plan: Plan, store: Store, regime: str, gate: Gate) -> Evidence:
    comparisons = {name: _compare(plan, store, regime, gate, name) for name in gate.comparators}
    faults = [each.fault for each in comparisons.values() if each.fault]
    differences = [each.difference for each in comparisons.values() if each.difference]
    counts = {
        pair: store.cost(*pair, "trainable_parameters", max if pair[1] == gate.method else min)
        for pair in gate.pairs(regime)
        if gate.max_parameter_ratio or not plan.regimes[pair[0]].setting.runner
    }
    known = {pair: count for pair, count in counts.items() if count is not None}
    if len(differences) < len(comparisons) or len(known) < len(counts):
        lack = "a parameter count is missing" if differences else "one score cannot be tested"
        return Evidence(comparisons, None, "incomplete", "; ".join(dict.fromkeys(faults)) or lack)
    for where, name in product(gate.regimes(regime), gate.comparators):
        ours, theirs = known.get((where, gate.method), 0), known.get((where, name), 0)
        if not gate.within_budget(ours, theirs):
            faults.append(
                f"in {where}, "
                * (len(gate.regimes(regime)) > 1)
                + f"{gate.method} has {ours:,.0f} parameters to {name}'s {theirs:,.0f}, "
                f"past the ratio of {gate.max_parameter_ratio}"
            )
    if fault := margin_fault(gate.margin, plan.scale_of(gate, regime), gate.kind):
        faults.append(f"the margin {fault}")
    try:  # the scale of scores that GeoAFT did not compute may be known only now
        check_pool(plan, gate)
    except InputError as error:
        faults.append(error.problem)
    if faults:
        return Evidence(comparisons, None, "invalid", "; ".join(dict.fromkeys(faults)))
    return Evidence(comparisons, Claim(gate.kind, gate.margin, differences))


def _compare(plan: Plan, store: Store, regime: str, gate: Gate, comparator: str) -> Comparison:
    found = in_each_regime(plan, store, regime, gate, comparator)
    if gate.pooled:
        digests = {name: plan.regimes[name].setting.data.test_digest for name in found}
        return pool(found, digests)
    return contrast(found) if gate.reference else found[regime]


def in_each_regime(
    plan: Plan, store: Store, regime: str, gate: Gate, comparator: str
) -> dict[str, Comparison]:
    sides = (gate.method, comparator)
    return {
        where: compare(plan, store, where, plan.metric_of(gate, where), sides, gate.margin)
        for where in gate.regimes(regime)
    }
