"""A result folder: its lock, its store, and the verdicts derived from the two."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from geoaft.gates.tables import GATES_SCHEMA, MAP_SCHEMA, gates_table, map_table
from geoaft.protocol.lock import Lock, read_lock
from geoaft.store import layout
from geoaft.store.metrics import Store, read_store
from geoaft.store.parquet import read_table, write_table


@dataclass(frozen=True)
class Results:
    folder: Path
    lock: Lock
    store: Store
    gates: pd.DataFrame
    map: pd.DataFrame

    def verdicts(self) -> pd.DataFrame:
        """One row per gate."""
        return self.gates.drop_duplicates(["gate", "regime"])


def read_results(folder: Path) -> Results:
    return Results(
        folder,
        *_sources(folder),
        read_table(folder / layout.GATES, GATES_SCHEMA.names)[0],
        read_table(folder / layout.MAP, MAP_SCHEMA.names)[0],
    )


def derive(lock: Lock, store: Store) -> dict[str, pa.Table]:
    return {layout.GATES: gates_table(lock, store), layout.MAP: map_table(lock, store)}


def write_verdicts(folder: Path) -> None:
    lock, store = _sources(folder)
    header = store.provenance.model_dump(include={"study", "protocol_hash", "rows_sha256"})
    for name, table in derive(lock, store).items():
        write_table(folder / name, table, header)


def _sources(folder: Path) -> tuple[Lock, Store]:
    return read_lock(folder / layout.LOCK), read_store(folder / layout.METRICS)
