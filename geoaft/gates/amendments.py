"""What amendments did to each gate, and what its verdict would have been without them."""

from collections.abc import Iterable
from itertools import pairwise

from geoaft.gates.verdicts import gather, judge
from geoaft.protocol.lock import Lock
from geoaft.protocol.plan import GateKey, Plan
from geoaft.protocol.schema import Gate
from geoaft.store.metrics import Store


def gates_ever(revisions: Iterable[Plan]) -> dict[GateKey, Gate]:
    """Every gate that was ever registered, in its last wording."""
    return {key: gate for plan in revisions for key, gate in plan.gates().items()}


def touched(lock: Lock) -> set[GateKey]:
    """Gates whose wording, statistics or cells were amended, even if they were changed back."""
    terms = [
        {key: _terms(plan, key[1], gate) for key, gate in plan.gates().items()}
        for plan in lock.revisions
    ]
    return {key for a, b in pairwise(terms) for key in a | b if a.get(key) != b.get(key)}


def map_is_amended(lock: Lock, regime: str, comparator: str) -> bool:
    def terms(plan: Plan) -> object:
        rule = plan.protocol.map
        if rule is None or regime not in plan.regimes or comparator not in rule.comparators:
            return None
        cells = [plan.cell(regime, name) for name in (rule.method, comparator)]
        family = (len(plan.regimes), len(rule.comparators))
        return plan.map_margin(regime), plan.protocol.statistics, cells, family

    return any(terms(a) != terms(b) for a, b in pairwise(lock.revisions))


def original_verdicts(lock: Lock, store: Store) -> dict[GateKey, str]:
    """Each gate's verdict under the revision that first registered it, where the store can say."""
    verdicts: dict[GateKey, str] = {}
    for number, plan in enumerate(lock.revisions):
        earlier = gates_ever(lock.revisions[:number])
        if not (new := plan.gates().keys() - earlier.keys()):
            continue
        evidence = {
            key: gather(plan, store, key[1], gate)
            for key, gate in plan.gates().items()
            if _still_stored(plan, lock.current, key[1], gate)
        }
        withdrawn = (1.0,) * len(earlier.keys() - plan.gates().keys())
        unknown = len(plan.gates()) - len(evidence)
        # Holm is monotone, so a verdict stands if it holds at both extremes of the unknown p.
        best, worst = (
            judge(evidence, plan.protocol.statistics.alpha, withdrawn + (p,) * unknown)
            for p in (0.0, 1.0)
        )
        verdicts |= {
            key: best[key].verdict
            for key in new & evidence.keys()
            if best[key].verdict == worst[key].verdict
        }
    return verdicts


def _terms(plan: Plan, regime: str, gate: Gate) -> object:
    cells = [plan.cell(*pair) for pair in gate.pairs(regime)]
    return gate, plan.protocol.statistics, cells


def _still_stored(then: Plan, now: Plan, regime: str, gate: Gate) -> bool:
    """Whether today's cells are the gate's old ones, at most with more final seeds."""
    return set(then.protocol.seeds.final) <= set(now.protocol.seeds.final) and all(
        where in now.regimes
        and name in now.regimes[where].parameters
        and then.cell(where, name).model_dump(exclude={"final_seeds"})
        == now.cell(where, name).model_dump(exclude={"final_seeds"})
        for where, name in gate.pairs(regime)
    )
