"""One table, for the page, a spreadsheet and Markdown. In each, users' text stays text."""

import csv
import re
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

import pandas as pd

from geoaft.measures import Metric
from geoaft.report import numbers

_FORMULA = tuple("=+-@\t\r")


@dataclass(frozen=True)
class Entry:
    text: str
    value: float | None = None
    """What a spreadsheet gets in place of the rounded text."""
    style: str = ""
    note: str = ""
    """A second line in small type, such as an interval."""
    is_best: bool = False
    anchor: str = ""
    """Its row's id."""
    link: str = ""
    """An id on the same page."""


def number(text: str, value: Any) -> Entry:
    return Entry(text, None if pd.isna(value) else float(value), "n")


def score(value: Any, metric: Metric, signed: bool = False) -> Entry:
    shown = None if pd.isna(value) else value * numbers.scale(metric)
    return number(numbers.score(value, metric, signed), shown)


def amount(value: Any) -> Entry:
    return number(numbers.amount(value), value)


def p_value(value: Any) -> Entry:
    return number(numbers.p_value(value), value)


def verdict(text: str) -> Entry:
    return Entry(text, style=f"verdict {text.replace(' ', '-')}")


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    repeats: int = 0
    """How many leading columns the page leaves blank where the row above has the same."""
    rows: list[list[Entry]] = field(default_factory=list)

    def add(self, *entries: Entry | str) -> None:
        self.rows.append([Entry(e) if isinstance(e, str) else e for e in entries])

    def __len__(self) -> int:
        return len(self.rows)

    def used(self) -> Table:
        """Without the columns that have nothing in them."""
        empty = ("", numbers.ABSENT)
        kept = [
            n for n in range(len(self.columns)) if any(r[n].text not in empty for r in self.rows)
        ]
        rows = [[row[n] for n in kept] for row in self.rows]
        repeats = sum(n < self.repeats for n in kept)
        return Table(self.name, [self.columns[n] for n in kept], repeats, rows)

    def numeric(self) -> list[bool]:
        return [any(row[n].style == "n" for row in self.rows) for n in range(len(self.columns))]

    def continues(self, at: int) -> bool:
        rows, size = self.rows, self.repeats
        return bool(at and size) and all(
            a.text == b.text for a, b in zip(rows[at][:size], rows[at - 1], strict=False)
        )

    def csv(self) -> bytes:
        """With a byte-order mark, without which Excel misreads accents."""
        rows = [[Entry(column) for column in self.columns], *self.rows]
        csv.writer(file := StringIO()).writerows([map(_for_spreadsheet, row) for row in rows])
        return file.getvalue().encode("utf-8-sig")

    def markdown(self) -> str:
        head = list(map(in_markdown, self.columns))
        body = [list(map(_for_markdown, row)) for row in self.rows]
        rule = ["---:" if numeric else "---" for numeric in self.numeric()]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def in_markdown(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, so names keep theirs."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _for_markdown(entry: Entry) -> str:
    text = f"**{in_markdown(entry.text)}**" if entry.is_best else in_markdown(entry.text)
    return f"{text} ({in_markdown(entry.note)})" if entry.note else text


def _for_spreadsheet(entry: Entry) -> str:
    if entry.style == "n":
        return "" if entry.value is None else f"{entry.value:.12g}"
    return f"'{entry.text}" if entry.text.lstrip(" ").startswith(_FORMULA) else entry.text
