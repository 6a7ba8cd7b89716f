"""A table of scores, as the fits that it holds."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from geoaft.data.files import naming, numbers
from geoaft.data.files.columnar import Column, Columns
from geoaft.data.scores.scored import Scored
from geoaft.errors import InputError

Rows = NDArray[np.int64]

KEYS = ("method", "seed", "split", "example", "group")
"""The columns that say whose score a row holds. No metric may have one of these names."""
_TRUTHS = {"true": "1", "false": "0"}


class ScoreTable:
    def __init__(self, columns: Columns, metrics: Collection[str]) -> None:
        self.columns = columns
        self.metrics = {name: columns.require(name) for name in metrics}
        if not columns.numbers:
            raise InputError("there are no rows under the header")
        self.examples, self.groups = self.names("example"), self.names("group")
        if self.groups and not self.examples:
            raise InputError("a table with `group` needs `example` too; add that column")
        self._ranks = _ranks(self.examples.cells if self.examples else [])
        self._known: dict[bytes, tuple[tuple[str, ...], Rows | None]] = {}

    def names(self, what: str) -> Column | None:
        """Examples may be named by their text or by ids in mixed case, so case tells them apart."""
        if (column := self.columns.find(what)) is None:
            return None
        place = self.columns.first_place(column)
        if what != "example":
            return column.renamed(naming.names(column.cells, place, what, strict=True))
        if "" in column.cells and len(column.cells) > 1:
            raise InputError(f"{place(column.cells.index(''))} has no example; fill it in")
        return column.renamed([*map(_whole, column.cells)]) if any(column.cells) else None

    def seeds(self) -> Column | None:
        """An empty cell stays empty: its fit has no seed."""
        if (column := self.columns.find("seed")) is None:
            return None
        cells = [*map(_whole, column.cells)]
        for code, cell in enumerate(cells):
            if not re.fullmatch(r"[0-9]{0,18}", cell):
                place = self.columns.first_place(column)(code)
                raise InputError(f"{place} has the seed {cell!r:.60}; give a whole number from 0")
        return column.renamed([cell and str(int(cell)) for cell in cells])

    def splits(self) -> Column | None:
        if (column := self.columns.find("split")) is None:
            return None
        return column.renamed(naming.split_names(column.cells, self.columns.first_place(column)))

    def fits(
        self, by: Sequence[Column | None], rows: Rows, name: Callable[..., str]
    ) -> Iterator[tuple[tuple[str, ...], Scored]]:
        """These rows, divided by the cells of some columns. `name` words those for an error."""
        values, owners = self._numbers(rows), np.zeros(len(rows), np.int64)
        for column in filter(None, by):
            owners = owners * len(column.cells) + column.codes[rows]
        places = self._ranks[self.examples.codes[rows]] if self.examples else 0 * owners
        order = np.lexsort((places, owners))
        for own in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            key = tuple(c.cells[c.codes[rows[own[0]]]] if c else "" for c in by)
            if len(repeats := np.flatnonzero(np.diff(places[own]) == 0)):
                raise self._repeated(name(*key), *rows[own[repeats[0] :][:2]])
            yield key, self._scored(rows[own], {m: each[own] for m, each in values.items()})

    def _numbers(self, rows: Rows) -> dict[str, NDArray[np.float64]]:
        """Read together, since one decimal mark serves the whole table."""
        cells: list[str] = []
        owners, codes = [], {}
        for name, column in self.metrics.items():
            used = np.bincount(column.codes[rows], minlength=len(column.cells)) > 0
            codes[name] = (len(cells) + used.cumsum() - 1)[column.codes[rows]]
            kept = (column.cells[code] for code in np.flatnonzero(used).tolist())
            cells += [_TRUTHS.get(cell.lower(), cell) for cell in kept]
            owners.append((len(cells), name))

        def place(n: int) -> str:
            name = next(name for end, name in owners if n < end)
            return f"{self.columns.place(int(rows[(codes[name] == n).argmax()]))}, {name}"

        fix = "give every example a score, and a failed one the worst that it could have"
        values = numbers.parse(cells, place, lambda _: fix, self.columns.delimiter in (";", "\t"))
        return {name: values[each] for name, each in codes.items()}

    def _scored(self, rows: Rows, values: dict[str, NDArray[np.float64]]) -> Scored:
        if self.examples is None:
            return Scored(None, {name: each.reshape(()) for name, each in values.items()})
        codes = [column.codes[rows] for column in (self.examples, self.groups) if column]
        if (key := np.concatenate(codes).tobytes()) not in self._known:
            self._known[key] = self._units(self.examples, *codes)
        examples, units = self._known[key]
        if units is not None:
            values = {m: np.bincount(units, v) / np.bincount(units) for m, v in values.items()}
        return Scored(examples, values)

    def _units(
        self, examples: Column, codes: Rows, groups: Rows | None = None
    ) -> tuple[tuple[str, ...], Rows | None]:
        """The examples' names and, if they are related, the number of each one's group."""
        names = [examples.cells[code] for code in codes.tolist()]
        if self.groups is None or groups is None:
            return tuple(names), None
        cells = self.groups.cells
        grouped = (f"{name} in {cells[g]}" for name, g in zip(names, groups.tolist(), strict=True))
        return tuple(grouped), np.unique(_ranks(cells)[groups], return_inverse=True)[1]

    def _repeated(self, fit: str, first: int, second: int) -> InputError:
        places = f"{self.columns.place(first)} and {self.columns.place(second)}"
        if self.examples is None:
            return InputError(f"{places} are both of {fit}; add a column `example` or `seed`")
        example = self.examples.cells[self.examples.codes[first]]
        return InputError(f"{fit} has the example {example!r:.100} twice, in {places}; keep one")


def _whole(cell: str) -> str:
    """pandas writes 3.0 for 3 in a column that has gaps."""
    return cell[:-2] if cell.endswith(".0") and cell[:-2].isdecimal() else cell


def _ranks(names: Sequence[str]) -> Rows:
    """Shorter names first, which puts whole numbers in order. The rows' order does not matter."""
    order = sorted(range(len(names)), key=lambda n: (len(names[n]), names[n]))
    return np.argsort(np.array(order, np.int64))
