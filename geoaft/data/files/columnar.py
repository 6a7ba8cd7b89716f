"""A table by its columns, for tables with millions of rows and few distinct cells."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv, parquet

from geoaft.data.files import limits, naming, tables
from geoaft.data.files.plain_text import decode
from geoaft.data.files.reading import load_file
from geoaft.data.own import OwnData
from geoaft.errors import InputError, unknown


@dataclass(frozen=True)
class Column:
    cells: list[str]
    """Each distinct one, in order of appearance. Checks and conversions need see only these."""
    codes: NDArray[np.int64]
    """Each row's place in `cells`."""

    @classmethod
    def of(cls, cells: pa.Array) -> Column:
        encoded = cells.dictionary_encode()
        return cls(encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64))

    def renamed(self, cells: Sequence[str]) -> Column:
        """With another text for each distinct cell. Those that are now equal become one."""
        merged = Column.of(pa.array(cells, pa.string()))
        return Column(merged.cells, merged.codes[self.codes])


@dataclass(frozen=True)
class Columns:
    header: Sequence[str]
    read: Callable[[int], pa.Array]
    """The cells under one heading, as text."""
    numbers: Sequence[int]
    """Of each row, as a spreadsheet or an editor shows it."""
    unit: str = "row"
    delimiter: str | None = None

    def find(self, name: str) -> Column | None:
        if len(found := tables.matching(self.header, name)) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}; rename all but one")
        return Column.of(self.read(found[0])) if found else None

    def require(self, name: str) -> Column:
        if (column := self.find(name)) is None:
            raise InputError(f"{unknown('column', name, filter(None, self.header)):.300}")
        return column

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def first_place(self, column: Column) -> naming.Place:
        """Where each of a column's distinct cells first stands."""
        return lambda code: self.place(int((column.codes == code).argmax()))


def read_columns(path: Path, wanted: Sequence[str]) -> Columns:
    """What `tables.read_table` gives. `wanted` tells the header from a title above it."""
    name, content = load_file(path, limits.RESULT_BYTES)
    if (suffix := Path(name).suffix.lower()) not in tables.READERS:
        raise InputError(f"save it as one of {', '.join(tables.READERS)}, with that ending")
    with suppress(pa.ArrowException, OSError):  # the table's own reader then copes, or says why not
        if suffix == ".parquet":
            return _parquet(content)
        if suffix in (".csv", ".tsv") and (plain := _plain(decode(content), wanted)):
            return plain
    has_header = suffix in (".csv", ".tsv", ".txt")
    keys = OwnData.model_construct(path=name, features=tuple(wanted) * has_header)
    return columns_of(tables.read_table(name, content, keys))


def columns_of(table: tables.Table) -> Columns:
    def read(place: int) -> pa.Array:
        return pa.array([naming.spell(row[place]) for row in table.rows.values()], pa.string())

    return Columns(table.header, read, list(table.rows), table.unit, table.delimiter)


def _parquet(content: bytes) -> Columns:
    file = parquet.ParquetFile(io.BytesIO(content))
    limits.refuse_over(limits.RESULT_ROWS, file.metadata.num_rows, "rows")
    table = file.read()

    def read(place: int) -> pa.Array:
        column = table.column(place).combine_chunks()
        if pa.types.is_nested(column.type):
            raise InputError(f"the column {table.column_names[place]!r} holds lists; give numbers")
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        distinct = pc.unique(column)
        cells = pa.array(map(naming.spell, distinct.to_pylist()), pa.string())
        return cells.take(pc.index_in(column, distinct))

    return Columns(table.column_names, read, range(1, len(table) + 1))


def _plain(text: str, wanted: Sequence[str]) -> Columns | None:
    """A table as programs write one: a header, and then a whole row on every line."""
    delimiter, start = tables.find_header(text, wanted, ",\t;|")
    text = text.rstrip("\n") + "\n"
    if start or (width := text[: text.index("\n")].count(delimiter) + 1) < 2:
        return None
    names = list(map(str, range(width)))
    table = csv.read_csv(
        io.BytesIO(text.encode()),
        csv.ReadOptions(column_names=names, use_threads=False),
        csv.ParseOptions(delimiter=delimiter, quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [column.combine_chunks() for column in table.columns]
    if '"' in text:
        columns = [pc.replace_substring_regex(each, '^"([^"]*)"$', r"\1") for each in columns]
        if any(pc.any(pc.match_substring(each, '"')).as_py() for each in columns):
            return None
    columns = [pc.utf8_trim_whitespace(pc.replace_substring(c, "\xa0", " ")) for c in columns]
    header, body = [each[0].as_py() for each in columns], [each[1:] for each in columns]
    for row in ([""] * width, header):  # a blank row and a repeated header are no results
        same = (pc.equal(c, cell).to_numpy(False) for c, cell in zip(body, row, strict=True))
        if np.logical_and.reduce(list(same)).any():
            return None
    return Columns(header, body.__getitem__, range(2, len(table) + 1), delimiter=delimiter)
