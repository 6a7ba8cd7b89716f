"""A result folder: its lock, its stores, and the verdicts derived from them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from geoaft.errors import InputError
from geoaft.gates.amendments import KINDS, standing_rows
from geoaft.gates.history import Stored, rounds
from geoaft.gates.kinds import Kind
from geoaft.gates.tables import KEYS, NEWER_COLUMNS, SCHEMAS, STORED_VERDICT, derive
from geoaft.protocol.lock import Judged
from geoaft.store import layout
from geoaft.store.parquet import FORMAT, read_table, require_columns, to_frame, write_table


@dataclass(frozen=True)
class Written:
    """A derived table, as the file has it."""

    rows: pd.DataFrame
    format: int
    rows_sha256: str
    """Of the store that it was derived from."""

    @classmethod
    def read(cls, path: Path) -> Written:
        is_ranking = path.name == layout.RANKING
        verdicts = [] if is_ranking else ["verdict", "estimate"]
        rows, header = read_table(path, [*KEYS[path.name], *verdicts])
        if header["format"] > 1 or is_ranking:
            names = SCHEMAS[path.name].names
            require_columns(path, rows, [name for name in names if name not in NEWER_COLUMNS])
        return cls(rows, FORMAT if is_ranking else header["format"], header.get("rows_sha256", ""))

    def beside(self, name: str, today: pd.DataFrame) -> pd.DataFrame:
        """Today's rows, with the verdict that format 1 stored wherever that is another."""
        if today.empty or self.rows.empty:  # pandas cannot join on keys that have no values
            return today
        column = "verdict" if self.format == 1 else STORED_VERDICT
        old = self.rows.drop_duplicates(KEYS[name]).set_index(KEYS[name])[column]
        stored = today.join(old.rename("old"), on=KEYS[name])["old"].astype("str")
        return today.assign(**{STORED_VERDICT: stored.where(stored != today["verdict"])})


@dataclass(frozen=True)
class Results(Stored):
    earlier: tuple[Stored, ...]
    written: dict[str, Written]

    @cached_property
    def rounds(self) -> list[Judged]:
        return rounds(self, self.earlier)

    @cached_property
    def derived(self) -> dict[str, pd.DataFrame]:
        """The tables as today's tests give them."""
        tables = derive(self.lock, self.store, self.rounds)
        return {name: to_frame(table) for name, table in tables.items()}

    @cached_property
    def gates(self) -> pd.DataFrame:
        return self._table(layout.GATES)

    @cached_property
    def map(self) -> pd.DataFrame:
        return self._table(layout.MAP)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        written = self.written.get(layout.RANKING)
        return written.rows if written else self.derived[layout.RANKING]

    @property
    def is_current(self) -> bool:
        """Whether the folder has every table and column that would be written today."""
        return all(
            (written := self.written.get(name))
            and written.format == FORMAT
            and set(schema.names) <= set(written.rows)
            for name, schema in SCHEMAS.items()
        )

    @cached_property
    def kinds(self) -> list[Kind]:
        rows = standing_rows(KINDS, self.lock.revisions, self.rounds)
        return [Kind(**{k: v for k, v in row.items() if k in Kind.__annotations__}) for row in rows]

    def verdicts(self) -> pd.DataFrame:
        """One row per gate."""
        return self.gates.drop_duplicates(["gate", "regime"])

    def _table(self, name: str) -> pd.DataFrame:
        written = self.written[name]
        if written.format == 1:
            return written.beside(name, self.derived[name])
        lacking = [column for column in SCHEMAS[name].names if column not in written.rows]
        return written.rows.join(self.derived[name][lacking]) if lacking else written.rows


def read_results(folder: Path) -> Results:
    names = [name for name in SCHEMAS if name in layout.EVIDENCE or (folder / name).exists()]
    return _results(folder, {name: folder / name for name in names})


def write_verdicts(folder: Path) -> None:
    """Derive the tables again. If they were of format 1, what they said is carried over."""
    results = _results(folder, {})
    header = results.store.provenance.model_dump(include={"study", "protocol_hash", "rows_sha256"})
    for name, rows in results.derived.items():
        with suppress(InputError):  # there is no table yet
            old = Written.read(folder / name)
            if STORED_VERDICT in rows and old.rows_sha256 == header["rows_sha256"]:
                rows = old.beside(name, rows)
        write_table(folder / name, pa.Table.from_pandas(rows, SCHEMAS[name], False), header)


def _results(folder: Path, tables: dict[str, Path]) -> Results:
    current, earlier = Stored.read(folder), map(Stored.read, layout.earlier_folders(folder))
    written = {name: Written.read(path) for name, path in tables.items()}
    return Results(folder, current.lock, current.store, tuple(earlier), written)
