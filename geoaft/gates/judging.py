"""The verdicts that one store gives under one revision of a protocol."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from geoaft.gates.comparison import Comparison, compare, identical_methods
from geoaft.gates.decisions import decide, p_for
from geoaft.gates.evidence import Evidence, gather
from geoaft.gates.kinds import kinds_of_change
from geoaft.gates.map_rule import NOT_RUN, read_row, row_verdict
from geoaft.gates.other_data import on_other_data
from geoaft.gates.statistics import failure_bound
from geoaft.protocol.feasibility import margin_fault
from geoaft.protocol.lock import Judged, Lock, Row
from geoaft.protocol.plan import GateKey, Plan
from geoaft.protocol.schema import Gate
from geoaft.store.metrics import Store
from geoaft.store.record import DIVERGED


def judge(lock: Lock, store: Store, revision: int | None = None) -> Judged:
    """By default, under the lock's last revision."""
    revision = lock.amendments if revision is None else revision
    plan = lock.revisions[revision]
    alike = {regime: identical_methods(plan, store, regime) for regime in plan.regimes}
    gates = gates_ever(lock.revisions[: revision + 1])
    pools = {key[1]: gate.pooled for key, gate in gates.items() if gate.pooled}
    tables = {
        "gates": list(_gate_rows(plan, store, gates)),
        "map": [row for regime in plan.regimes for row in _map_rows(plan, store, regime)],
    }
    for row in (*tables["gates"], *tables["map"]):
        row["identical"] = all(
            any({row["method"], row["comparator"]} <= {*g} for g in alike.get(regime, ()))
            for regime in pools.get(row["regime"], [row["regime"]])
        )
    return Judged(
        revision=revision,
        scores_sha256=store.scores_sha256,
        cells=tuple(store.scored_cells),
        gates=tuple(tables["gates"]),
        map=tuple(tables["map"]),
        kinds=tuple(map(asdict, kinds_of_change(plan, store))),
    )


def gates_ever(revisions: Iterable[Plan]) -> dict[GateKey, Gate]:
    """Every gate that was ever registered, in its last wording."""
    return {key: gate for plan in revisions for key, gate in plan.gates().items()}


def _gate_rows(plan: Plan, store: Store, gates: dict[GateKey, Gate]) -> Iterator[Row]:
    """A row per gate and comparator. A withdrawn gate still counts in the correction."""
    standing, alpha = plan.gates(), plan.protocol.statistics.alpha
    found = [
        gather(plan, store, key[1], gate)
        if key in standing
        else Evidence(dict.fromkeys(gate.comparators, Comparison()), None, "invalid", "withdrawn")
        for key, gate in gates.items()
    ]
    decisions = decide([each.p_values() for each in found], alpha)
    for ((name, regime), gate), evidence, decision in zip(
        gates.items(), found, decisions, strict=True
    ):
        shared = gate.model_dump(include={"kind", "method", "margin"}) | asdict(decision)
        shared |= {"gate": name, "regime": regime, "metric": gate.measure, "note": evidence.note}
        shared["verdict"] = evidence.untestable or decision.verdict
        shared["failure_bound"] = evidence.claim and _failure_bound(plan, store, gate, regime)
        if shared["verdict"] == "inconclusive":  # at the strictest level that Holm could ask
            seeds = len(plan.protocol.seeds.final)
            shared |= asdict(evidence.advice(gate, seeds, alpha / len(gates)))
        for comparator, comparison in evidence.comparisons.items():
            difference = comparison.difference
            p = difference and p_for(gate.kind, gate.margin, difference)
            yield (
                shared
                | _estimates(comparison, alpha)
                | {"comparator": comparator, "p_comparator": p}
                | {"tested_over": comparison.tested_over}
                | _on_other_data(comparison, alpha)
            )


def _on_other_data(comparison: Comparison, alpha: float) -> Row:
    if len(comparison.data_sets) < 2:
        return {}
    found = on_other_data(comparison.data_sets, alpha)
    lower, upper = found.interval(alpha)
    return {"other_data_estimate": found.mean, "other_data_lower": lower, "other_data_upper": upper}


def _failure_bound(plan: Plan, store: Store, gate: Gate, regime: str) -> float | None:
    """The most runs that may fail, given the seeds on which some side diverged."""
    if len(seeds := plan.protocol.seeds.final) == 1:  # the claim is about no other run
        return None
    found = (store.final(*pair, DIVERGED, seeds) for pair in gate.pairs(regime))
    sides = [each for each in found if each is not None]
    failures = sum(map(any, zip(*sides, strict=True)))
    return failure_bound(failures, len(seeds), plan.protocol.statistics.alpha)


def _map_rows(plan: Plan, store: Store, name: str) -> Iterable[Row]:
    """A row per comparator. With no `map` block, each method against `base`, and no verdicts."""
    regime, margin, alpha = (
        plan.regimes[name],
        plan.map_margin(name),
        plan.protocol.statistics.alpha,
    )
    metric, rows, cells = regime.main_metric, {}, {}
    unusable = margin and margin_fault(margin, regime.metrics[metric])
    for sides in plan.map_pairs():
        found = compare(plan, store, name, metric, sides, margin or 0)
        note = f"the margin {unusable}" if unusable else found.fault
        rows[sides] = _estimates(found, alpha) | {"regime": name, "metric": metric, "note": note}
        rows[sides] |= {"method": sides[0], "comparator": sides[1], "margin": margin}
        if regime.parameters.keys() >= set(sides):
            cells[sides] = None if note else found.difference
    if not margin:
        return rows.values()
    for sides, reading in zip(cells, read_row([*cells.values()], margin, alpha), strict=True):
        rows[sides] |= asdict(reading)
        if cells[sides] and reading.lower is None:
            rows[sides]["note"] = "too few seeds for the sign test"
    for row in rows.values():
        if row["estimate"] is None:
            row["verdict"] = NOT_RUN
    whole = row_verdict([str(row["verdict"]) for row in rows.values()])
    return [row | {"row_verdict": whole} for row in rows.values()]


def _estimates(comparison: Comparison, alpha: float) -> Row:
    lower, upper = comparison.interval(alpha)
    return {
        "estimate": comparison.estimate,
        "lower": lower,
        "upper": upper,
        "nothing_learned": comparison.nothing_learned,
    }
