"""One table, for the page, a spreadsheet, LaTeX and Markdown. In each, users' text stays text."""

import csv
import re
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

import pandas as pd

from geoaft.measures import Metric
from geoaft.report import numbers

_FORMULA = tuple("=+-@\t\r")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after \\ they would be its arguments
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"−": "$-$", "–": "--", "·": r"$\cdot$", "→": r"$\to$", "\n": " ", "\r": " "}
)


@dataclass(frozen=True)
class Entry:
    text: str
    value: float | None = None
    """What a spreadsheet gets in place of the rounded text."""
    style: str = ""
    anchor: str = ""
    link: str = ""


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

    def split(self) -> dict[str, "Table"]:
        """A table for each value of the first column, without that column."""
        parts: dict[str, Table] = {}
        for first, *rest in self.rows:
            parts.setdefault(first.text, Table(self.name, self.columns[1:])).rows.append(rest)
        return parts

    def used(self) -> "Table":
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

    def latex(self) -> bytes:
        head, *body = (
            " & ".join(text.translate(_LATEX) for text in row) + r" \\" for row in self._texts()
        )
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric())
        lines = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{alignment}}}"]
        lines += [r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
        return "\n".join(lines).encode()

    def markdown(self) -> str:
        head, *body = ([in_markdown(text) for text in row] for row in self._texts())
        rule = ["---:" if numeric else "---" for numeric in self.numeric()]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))

    def _texts(self) -> list[list[str]]:
        return [self.columns, *([entry.text for entry in row] for row in self.rows)]


def in_markdown(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, so names keep theirs."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _for_spreadsheet(entry: Entry) -> str:
    if entry.style == "n":
        return "" if entry.value is None else f"{entry.value:.12g}"
    return f"'{entry.text}" if entry.text.lstrip(" ").startswith(_FORMULA) else entry.text
