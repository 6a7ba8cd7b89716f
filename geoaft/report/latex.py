"""A table as LaTeX that fits a text width of 6.5 inches, whatever it holds.

Every column has a fixed width, and no piece of text that cannot break is wider than its column.
Columns that do not fit go into further tables, and many rows into a `longtable`.
"""

import re
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from geoaft.report.table import Entry, Table

_TEXT_WIDTH, _GAP, _SIZE = 468.0, 8.0, 8
_COMFORTABLE, _WIDEST = 85.0, 230.0
"""In points: a column of text is not wrapped to less than the first, and is to the second."""
_LINES_ON_A_PAGE = 40
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after \\ they would be its arguments
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"−": "$-$", "–": "--", "·": r"$\cdot$", "→": r"$\to$", "×": r"$\times$", "†": r"\dag{}"}
    | {"\n": " ", "\r": " "}
)
_EMS = {" .,:;'!|()[]fijlrtI": 0.44, "0123456789abcdeghknopqsuvxyz_-/–": 0.6, "mwMW%@→": 1.1}
"""Upper bounds for Computer Modern at 8 points. Any other character counts as 0.87."""
_PIECE = re.compile(r"[^\s_/:=]{1,16}[_/:=]?\s*|.", re.S)


class _Column(NamedTuple):
    place: int
    least: float
    wanted: float
    is_numeric: bool


def latex(whole: Table) -> bytes:
    table = whole.used()
    lines = [r"% Needs \usepackage{array,booktabs,longtable}"]
    for columns in _side_by_side([_column(table, n) for n in range(len(table.columns))], table):
        lines += _tabular(table, columns)
    return "\n".join([*lines, ""]).encode()


def _width(text: str) -> float:
    ems = (next((em for known, em in _EMS.items() if sign in known), 0.87) for sign in text.strip())
    return _SIZE * sum(ems)


def _column(table: Table, place: int) -> _Column:
    entries, is_numeric = [row[place] for row in table.rows], table.numeric()[place]
    texts = [(e.text, 1.18 if e.is_best else 1.0) for e in entries] + [(e.note, 1) for e in entries]
    pieces = [
        (p, w) for text, w in [*texts, (table.columns[place], 1)] for p in _PIECE.findall(text)
    ]
    least = max([1, *(_width(piece) * weight for piece, weight in pieces)])
    whole = max([least, *(_width(text) * weight for text, weight in texts)])
    wanted = max(whole, min(_width(table.columns[place]), _COMFORTABLE))
    least = max(least, min(whole, _COMFORTABLE))
    return _Column(place, least, max(least, min(wanted, _WIDEST)), is_numeric)


def _side_by_side(columns: list[_Column], table: Table) -> Iterator[list[_Column]]:
    """As many as fit, after the leading ones that name a row."""
    keys = columns[: min(2, max(1, table.repeats))]
    part = list(keys)
    for column in columns[len(keys) :]:
        if len(part) > len(keys) and _spare([*part, column]) < 0:
            yield part
            part = list(keys)
        part.append(column)
    yield from [part] if part else []


def _spare(columns: list[_Column]) -> float:
    return _TEXT_WIDTH - _GAP * (len(columns) - 1) - sum(column.least for column in columns)


def _tabular(table: Table, columns: list[_Column]) -> list[str]:
    wished = sum(column.wanted - column.least for column in columns)
    share = min(1, max(0, _spare(columns)) / wished) if wished else 0
    widths = [column.least + share * (column.wanted - column.least) for column in columns]
    formats = "".join(
        rf">{{\ragged{'left' if column.is_numeric else 'right'}\arraybackslash}}p{{{width:.1f}pt}}"
        for column, width in zip(columns, widths, strict=True)
    )
    rows = [[row[column.place] for column in columns] for row in table.rows]
    height = sum(
        max(ceil(_width(e.text) / w) + bool(e.note) for e, w in zip(row, widths, strict=True))
        for row in rows
    )
    is_long = height > _LINES_ON_A_PAGE
    head = " & ".join(_text(table.columns[column.place]) for column in columns)
    name, start = ("longtable", "") if is_long else ("tabular", r"\noindent")
    return [
        rf"{{\fontsize{{{_SIZE}}}{{10}}\selectfont\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}%",
        rf"{start}\begin{{{name}}}{{@{{}}{formats}@{{}}}}",
        rf"\toprule {head} \\ \midrule" + r"\endhead" * is_long,
        *(" & ".join(map(_cell, row)) + r" \\" for row in rows),
        rf"\bottomrule \end{{{name}}}\par\medskip}}",
    ]


def _cell(entry: Entry) -> str:
    text = rf"\textbf{{{_text(entry.text)}}}" if entry.is_best else _text(entry.text)
    note = rf"{{\fontsize{{7}}{{10}}\selectfont {_text(entry.note)}}}"
    return rf"{text}\linebreak {note}" if entry.note else text


def _text(text: str) -> str:
    pieces = (piece.translate(_ESCAPES) for piece in _PIECE.findall(text))
    return r"\allowbreak{}".join(pieces).replace(r" \allowbreak{}", " ")
