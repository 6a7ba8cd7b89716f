"""gates.parquet and map.parquet, derived from the store and the lock alone."""

from dataclasses import asdict
from typing import Any

import pyarrow as pa

from geoaft.gates.amendments import gates_ever, map_is_amended, original_verdicts, touched
from geoaft.gates.comparison import Comparison, compare
from geoaft.gates.decisions import decide_map, p_for
from geoaft.gates.verdicts import Evidence, gather, judge
from geoaft.protocol.lock import Lock
from geoaft.store.metrics import Store


def _schema(text: str, numbers: str, flags: str) -> pa.Schema:
    columns = ((text, pa.string()), (numbers, pa.float64()), (flags, pa.bool_()))
    return pa.schema({name: kind for names, kind in columns for name in names.split()})


GATES_SCHEMA = _schema(
    "gate regime method comparator kind metric verdict original_verdict note",
    "margin estimate lower upper p_comparator p_value p_adjusted p_reversed p_reversed_adjusted",
    "nothing_learned amended withdrawn",
)
MAP_SCHEMA = _schema(
    "regime method comparator metric verdict note",
    "margin estimate lower upper p_value p_adjusted",
    "nothing_learned amended",
)


def gates_table(lock: Lock, store: Store) -> pa.Table:
    """A row per gate and comparator. Verdicts and p-values, but `p_comparator`, are the gate's."""
    plan, gates = lock.current, dict(sorted(gates_ever(lock.revisions).items()))
    alpha, standing = plan.protocol.statistics.alpha, plan.gates()
    evidence = {
        key: gather(plan, store, key[1], gate)
        if key in standing
        else Evidence(dict.fromkeys(gate.comparators, Comparison()), None, "invalid", "withdrawn")
        for key, gate in gates.items()
    }
    originals = original_verdicts(lock, store) if len(lock.revisions) > 1 else {}
    changed, rows = touched(lock), []
    for key, decision in judge(evidence, alpha).items():
        # Amending one gate can change another's verdict through the correction.
        amended = key in changed or originals.get(key, decision.verdict) != decision.verdict
        gate = gates[key]
        for comparator, comparison in evidence[key].comparisons.items():
            difference = comparison.difference
            rows.append(
                gate.model_dump()
                | asdict(decision)
                | _estimates(comparison, alpha)
                | {
                    "gate": key[0],
                    "regime": key[1],
                    "comparator": comparator,
                    "p_comparator": difference and p_for(gate.kind, gate.margin, difference),
                    "note": evidence[key].note,
                    "amended": amended,
                    "withdrawn": key not in standing,
                    "original_verdict": originals.get(key) if amended else None,
                }
            )
    return pa.Table.from_pylist(rows, GATES_SCHEMA)


def map_table(lock: Lock, store: Store) -> pa.Table:
    """A row per regime and comparator. With no `map` block, each method against `base`."""
    plan = lock.current
    rule, alpha = plan.protocol.map, plan.protocol.statistics.alpha
    rows, cells = [], []
    for name, regime in plan.regimes.items():
        margin = plan.map_margin(name)
        for method, comparator in plan.map_pairs():
            found = compare(
                plan, store, name, regime.main_metric, (method, comparator), margin or 0
            )
            difference = None if found.fault else found.difference
            cells.append((difference, margin) if difference and margin else None)
            rows.append(
                _estimates(found, alpha)
                | {"regime": name, "method": method, "comparator": comparator, "note": found.fault}
                | {"metric": regime.main_metric, "margin": margin}
                | {"amended": map_is_amended(lock, name, comparator)}
            )
    if rule:
        for row, decision in zip(rows, decide_map(cells, alpha), strict=True):
            row |= asdict(decision) | ({"verdict": "not run"} if row["estimate"] is None else {})
    return pa.Table.from_pylist(rows, MAP_SCHEMA)


def _estimates(comparison: Comparison, alpha: float) -> dict[str, Any]:
    lower, upper = comparison.interval(alpha)
    return {
        "estimate": comparison.estimate,
        "lower": lower,
        "upper": upper,
        "nothing_learned": comparison.nothing_learned,
    }
