"""CSV, TSV, JSON Lines and Parquet, as rows of cells that know their place in the file."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from statistics import mode
from typing import Any

from geoaft.data import limits
from geoaft.data.likeness import plain
from geoaft.data.running_text import decode
from geoaft.errors import InputError

_HEADER_WITHIN = 30  # rows
_QUOTES = 'put the whole cell in quotes, and write each quote within it as ""'


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: dict[int, Sequence[Any]]
    """By the number that a spreadsheet or an editor shows. Blank rows are left out."""
    unit: str = "row"
    delimiter: str | None = None


def matching(header: Sequence[str], name: str) -> list[int]:
    """The columns with this name, whatever its case and spacing, or else with this pattern."""
    names, name = [_heading(cell) for cell in header], _heading(name)
    pattern = re.sub(r"[?[]", r"[\g<0>]", name)
    exact = [n for n, cell in enumerate(names) if cell == name]
    return exact or [n for n, cell in enumerate(names) if cell and fnmatchcase(cell, pattern)]


def _heading(text: str) -> str:
    return plain(text.replace("_", " "))


def _delimited(content: bytes, wanted: Sequence[str]) -> Table:
    text = decode(content)
    csv.field_size_limit(limits.TEXT_BYTES)
    delimiter, start = _find_header(text, wanted)
    try:
        return _parse(text, delimiter, start, quoted=True)
    except InputError:
        # Spreadsheets quote the cells of a TSV. Most other programs write quotes as plain text.
        if delimiter == "\t":
            with suppress(InputError):
                table = _parse(text, delimiter, start, quoted=False)
                if all(matching(table.header, name) for name in wanted):
                    return table
        raise


def _reader(text: str, delimiter: str, quoted: bool = True, strict: bool = True) -> Iterator[Any]:
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=quoting,  # type: ignore[arg-type]
        skipinitialspace=True,
        strict=strict,
    )


def _find_header(text: str, wanted: Sequence[str]) -> tuple[str, int]:
    """The delimiter and the first row that give most of the wanted names, and the most cells."""
    top, found = text[:1_000_000], {}
    for delimiter in ",\t;|":
        rows = list(islice(_reader(top, delimiter, strict=False), _HEADER_WITHIN))
        hits = [sum(bool(matching(row, name)) for name in wanted) for row in rows] or [0]
        widths = [len(row) for row in rows] or [0]
        start = hits.index(max(hits)) if any(hits) else widths.index(mode(widths))
        found[delimiter, start] = (hits[start], widths[start])
    return max(found, key=found.__getitem__)


def _parse(text: str, delimiter: str, start: int, quoted: bool) -> Table:
    records: list[list[str]] = []
    try:
        for record in _reader(text, delimiter, quoted):
            records.append([cell.strip() for cell in record])
            limits.refuse_over(limits.EXAMPLES, len(records) - start - 1, "rows")
    except csv.Error:
        raise InputError(f"row {len(records) + 1} has a stray quote; {_QUOTES}") from None
    header = records[start] if records else []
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


def _json_lines(content: bytes, wanted: Sequence[str]) -> Table:
    records = {}
    for n, line in enumerate(decode(content).split("\n"), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise InputError(
                    f"line {n} is not JSON ({cause}); write one object a line"
                ) from None
            if not isinstance(record, dict):
                raise InputError(f'line {n} is not an object, such as {{"text": "..."}}')
            records[n] = record
            limits.refuse_over(limits.EXAMPLES, len(records), "lines")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    header = _only(header, wanted)
    return Table(header, {n: [*map(row.get, header)] for n, row in records.items()}, "line")


def _parquet(content: bytes, wanted: Sequence[str]) -> Table:
    from pyarrow import ArrowException, parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        limits.refuse_over(limits.EXAMPLES, file.metadata.num_rows, "rows")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
        limits.refuse_over(limits.TEXT_BYTES, unpacked, "unpacked bytes")
        table = file.read(_only(file.schema_arrow.names, wanted))
    except (ArrowException, OSError) as error:
        raise InputError(f"this is not a whole Parquet file ({error}); save it again") from None
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Table(table.column_names, dict(enumerate(rows, 1)))


def _only(header: list[str], wanted: Sequence[str]) -> list[str]:
    """The wanted columns. If one is missing, all of them, for the error to list."""
    found = [matching(header, name) for name in wanted]
    return [header[n] for n in sorted(set().union(*found))] if found and all(found) else header


READERS: dict[str, Callable[[bytes, Sequence[str]], Table]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".parquet": _parquet,
}
