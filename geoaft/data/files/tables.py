"""CSV, TSV, JSON Lines and Parquet, as rows of cells that know their place in the file."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import PurePath
from statistics import mode
from typing import Any

lazy from pyarrow import ArrowException, parquet

from geoaft.data.duplicates import plain
from geoaft.data.files import limits
from geoaft.data.files.plain_text import decode
from geoaft.data.files.wildcards import is_index
from geoaft.data.own import OwnData
from geoaft.errors import InputError, unknown

_HEADER_WITHIN = 30  # rows
_QUOTES = 'put the whole cell in quotes, and write each quote within it as ""'
_SPLIT_COLUMNS = ("*split*", "*set", "partition", "usage", "fold")
"""Read from any table, in case they assign splits that the study does not name."""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Mapping[Any, Sequence[Any]]
    """By the number that a spreadsheet or an editor shows. Blank rows are left out."""
    unit: str = "row"
    delimiter: str | None = None
    assigned: list[str] | None = None
    """Each row's split, if each split has its own file."""


def read_table(name: str, content: bytes, data: OwnData) -> Table:
    reader = READERS[PurePath(name).suffix.lower()]
    if data.columns and reader in (_json_lines, _parquet):
        raise InputError("this kind of file names its own columns; remove this key", "columns")
    return reader(content, data)


def join(tables: Mapping[str, Table], data: OwnData) -> Table:
    """One table for each split, as a single one. Their columns may be in any order."""
    first, files = tables["train"], data.paths()
    header = _only(list(first.header), data.headings(), also=())
    header = [name for name in header if not is_left_out(name, data)]
    rows: dict[str, Sequence[Any]] = {}
    assigned = []
    for split, table in tables.items():
        places = []
        for name in header:
            if len(found := matching(table.header, name)) != 1:
                absent = f"{unknown('column', name, filter(None, table.header)):.300}"
                twice = f"{len(found)} columns are named {name!r}; rename all but one"
                raise InputError(f"{files[split]}: {twice if found else absent}")
            places += found
        if not table.rows:
            raise InputError(f"{files[split]} has no rows under its header")
        for n, row in table.rows.items():
            rows[f"{n} of {files[split]}"] = [row[place] for place in places]
        assigned += [split] * len(table.rows)
    limits.refuse_over(limits.EXAMPLES, len(rows), "rows")
    return Table(header, rows, first.unit, first.delimiter, assigned)


def matching(header: Sequence[str], name: str) -> list[int]:
    """The columns with this name, whatever its case and spacing, or else with this pattern."""
    names, name = [_heading(cell) for cell in header], _heading(name)
    pattern = re.sub(r"[?[]", r"[\g<0>]", name)
    exact = [n for n, cell in enumerate(names) if cell == name]
    return exact or [n for n, cell in enumerate(names) if cell and fnmatchcase(cell, pattern)]


def is_left_out(column: str, data: OwnData) -> bool:
    """Whether a column is ignored or is pandas' index, and is not asked for by its own name."""
    unwanted = data.strict and is_index(column)
    unwanted |= any(matching([column], name) for name in data.ignore)
    return not column or (unwanted and not is_named(column, data))


def is_named(column: str, data: OwnData) -> bool:
    return _heading(column) in map(_heading, data.headings())


def _heading(text: str) -> str:
    return plain(text.replace("_", " "))


def _tab_separated(content: bytes, data: OwnData) -> Table:
    """One column has no delimiter to find, and its commas must not be taken for one."""
    return _delimited(content, data, "\t,;|" if data.strict else ",\t;|")


def _delimited(content: bytes, data: OwnData, delimiters: str = ",\t;|") -> Table:
    text, wanted = decode(content), data.headings()
    csv.field_size_limit(limits.TEXT_BYTES)
    if data.columns:
        delimiter, start = _fit_columns(text, data.columns, delimiters), -1
    else:
        delimiter, start = find_header(text, wanted, delimiters)
    try:
        table = _parse(text, delimiter, start, data, quoted=True)
    except InputError:
        # Spreadsheets quote the cells of a TSV. Most other programs write quotes as plain text.
        if delimiter == "\t":
            with suppress(InputError):
                table = _parse(text, delimiter, start, data, quoted=False)
                if all(matching(table.header, name) for name in wanted):
                    return table
        raise
    if not data.strict or delimiter != "\t":
        return table
    spanning = [n for n, row in table.rows.items() if any("\n" in cell for cell in row)]
    lines = filter(None, text.split("\n")[start + 1 :])
    if not spanning or any(line.count("\t") + 1 != len(table.header) for line in lines):
        return table
    if len(table.header) > 1:  # every line is a whole row, so the quotes are plain text
        return _parse(text, delimiter, start, data, quoted=False)
    raise InputError(
        f"row {spanning[0]} opens a quote that a later line closes, so they may be one row or "
        "many; save the table as CSV or JSON Lines"
    )


def _reader(text: str, delimiter: str, quoted: bool = True, strict: bool = True) -> Iterator[Any]:
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=quoting,  # type: ignore[arg-type]
        skipinitialspace=True,
        strict=strict,
    )


def _top(text: str, delimiter: str) -> list[list[str]]:
    return list(islice(_reader(text[:1_000_000], delimiter, strict=False), _HEADER_WITHIN))


def _fit_columns(text: str, columns: Sequence[str], delimiters: str) -> str:
    """The delimiter that gives a file with no header a cell for each name, and then only blanks."""
    widths = {}
    for delimiter in sorted(delimiters, key=",".__eq__):  # commas may be decimal marks
        rows = [row for row in _top(text, delimiter) if row]
        widths[delimiter] = width = mode(map(len, rows or [[]]))
        if width >= len(columns) and not any(any(row[len(columns) : width]) for row in rows):
            return delimiter
    raise InputError(
        f"{len(columns)} are named, and the rows have {max(widths.values())}; name them all",
        "columns",
    )


def find_header(text: str, wanted: Sequence[str], delimiters: str) -> tuple[str, int]:
    """The delimiter and the first row that give most of the wanted names, and the most cells."""
    found = {}
    for delimiter in delimiters:
        rows = _top(text, delimiter)
        hits = [sum(bool(matching(row, name)) for name in wanted) for row in rows] or [0]
        widths = [len(row) for row in rows] or [0]
        start = hits.index(max(hits)) if any(hits) else widths.index(mode(widths))
        found[delimiter, start] = (hits[start], widths[start])
    return max(found, key=found.__getitem__)


def _parse(text: str, delimiter: str, start: int, data: OwnData, quoted: bool) -> Table:
    """`start` is the header's record, or −1 if `columns` stands for it."""
    records: list[list[str]] = []
    try:
        for record in _reader(text, delimiter, quoted):
            records.append([cell.strip() for cell in record])
            limits.refuse_over(limits.EXAMPLES, len(records) - start - 1, "rows")
    except csv.Error:
        raise InputError(f"row {len(records) + 1} has a stray quote; {_QUOTES}") from None
    header = list(data.columns or (records[start] if records else []))
    numbered = enumerate(records[start + 1 :], start + 2)
    rows = {n: row for n, row in numbered if any(row) and row != header}
    # Every row may end in a delimiter that the header lacks.
    width = max(len(header), min(map(len, rows.values()), default=0))
    for n, row in rows.items():
        if len(row) > width or any(row[len(header) :]):
            raise InputError(
                f"row {n} has {len(row)} cells and the header has {len(header)}; put quotes "
                f"around a cell that holds {delimiter!r}"
            )
        row += [""] * (width - len(row))
    _refuse_swallowed_rows(rows, delimiter)
    return Table(header, dict(rows), delimiter=delimiter)


def _refuse_swallowed_rows(rows: dict[int, list[str]], delimiter: str) -> None:
    """Two stray quotes make valid CSV, with all the rows between them in one cell.

    Each of its lines is then as wide as a row, and two of them hold one column's values.
    """
    broken = {n: row for n, row in rows.items() if any("\n" in cell for cell in row)}
    columns = [set(column) - {""} for column in zip(*rows.values(), strict=True)] if broken else []
    for n, row in broken.items():
        lines = [line.split(delimiter) for line in delimiter.join(row).split("\n") if line]
        if all(len(line) == len(row) for line in lines) and any(
            sum(line[place].strip() in column for line in lines) > 1
            for place, column in enumerate(columns)
        ):
            raise InputError(f"row {n} has a stray quote that takes in later rows; {_QUOTES}")


def _json_lines(content: bytes, data: OwnData) -> Table:
    records = {}
    for n, line in enumerate(decode(content).split("\n"), 1):
        if line.strip():
            records[n] = json_record(line, n)
            limits.refuse_over(limits.EXAMPLES, len(records), "lines")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    header = _only(header, data.headings())
    return Table(header, {n: [*map(row.get, header)] for n, row in records.items()}, "line")


def json_record(line: str | bytes, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"line {number} is not JSON ({cause}); write one object a line") from None
    if not isinstance(record, dict):
        raise InputError(f'line {number} is not an object, such as {{"text": "..."}}')
    return record


def _parquet(content: bytes, data: OwnData) -> Table:
    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        limits.refuse_over(limits.EXAMPLES, file.metadata.num_rows, "rows")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        limits.refuse_over(limits.TEXT_BYTES, unpacked, "unpacked bytes")
        table = file.read(_only(file.schema_arrow.names, data.headings()))
    except (ArrowException, OSError) as error:
        raise InputError(f"this is not a whole Parquet file ({error}); save it again") from None
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Table(table.column_names, dict(enumerate(rows, 1)))


def _only(
    header: list[str], wanted: Sequence[str], also: Sequence[str] = _SPLIT_COLUMNS
) -> list[str]:
    """The wanted columns. If one is missing, all of them, for the error to list."""
    found = [matching(header, name) for name in wanted]
    if not (found and all(found)):
        return header
    return [header[n] for n in sorted(set().union(*found, *(matching(header, n) for n in also)))]


READERS: dict[str, Callable[[bytes, OwnData], Table]] = {
    ".csv": _delimited,
    ".tsv": _tab_separated,
    ".txt": _delimited,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".parquet": _parquet,
}
