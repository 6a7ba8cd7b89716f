"""gates.parquet, map.parquet and ranking.parquet, derived from the stores and the lock alone."""

from collections.abc import Sequence

import pyarrow as pa

from geoaft.gates import amendments
from geoaft.gates.ranking import ranking
from geoaft.protocol.lock import Judged, Lock
from geoaft.store import layout
from geoaft.store.metrics import Store

STORED_VERDICT = "stored_verdict"
"""What a result of format 1 said, where today's tests say otherwise."""
_NEWER_COLUMNS = {
    "tested_over limited_by needed_for": pa.string(),
    "seeds_needed examples_needed": pa.int64(),
    "other_data_estimate other_data_lower other_data_upper": pa.float64(),
}
NEWER_COLUMNS = {name: kind for names, kind in _NEWER_COLUMNS.items() for name in names.split()}
"""A gates.parquet of format 2 may lack these. They are then derived when it is read."""
KEYS = {
    layout.GATES: ["gate", "regime", "comparator"],
    layout.MAP: ["regime", "method", "comparator"],
    layout.RANKING: ["regime", "method"],
}


def _schema(text: str, numbers: str, **more: pa.DataType) -> pa.Schema:
    columns = (
        (f"{text} exploratory_verdict {STORED_VERDICT} note", pa.string()),
        (f"margin estimate lower upper {numbers}", pa.float64()),
        ("exploratory_estimate exploratory_lower exploratory_upper", pa.float64()),
        ("nothing_learned identical amended withdrawn", pa.bool_()),
        ("revision", pa.int64()),
    )
    return pa.schema({name: kind for names, kind in columns for name in names.split()} | more)


SCHEMAS = {
    layout.GATES: _schema(
        "gate regime method comparator kind metric verdict",
        "p_comparator p_value p_adjusted p_reversed p_reversed_adjusted failure_bound",
        **NEWER_COLUMNS,
    ),
    layout.MAP: _schema(
        "regime method comparator metric row_verdict exploratory_row_verdict verdict",
        "p_value p_adjusted",
    ),
    layout.RANKING: pa.schema(
        dict.fromkeys(KEYS[layout.RANKING], pa.string())
        | dict.fromkeys(("mean", "lower", "upper"), pa.float64())
        | {"in_best_set": pa.bool_()}
    ),
}


def derive(lock: Lock, store: Store, rounds: Sequence[Judged]) -> dict[str, pa.Table]:
    """A row per claim and comparator. With no registered map, its rows are only estimates."""
    gates, cells = (
        list(amendments.standing_rows(claims, lock.revisions, rounds))
        for claims in (amendments.GATES, amendments.MAP)
    )
    plain = {"amended": False, "withdrawn": False, "revision": lock.amendments}
    rows = {
        layout.GATES: sorted(gates, key=lambda row: (row["gate"], row["regime"])),
        layout.MAP: cells or [row | plain for row in rounds[-1].map],
        layout.RANKING: list(ranking(lock.current, store)),
    }
    return {name: pa.Table.from_pylist(rows[name], schema) for name, schema in SCHEMAS.items()}
