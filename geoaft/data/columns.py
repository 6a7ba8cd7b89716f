"""A table's named columns, as a data set."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoaft.data import limits, naming, numbers
from geoaft.data.building import incidence, labelled, strings, taxonomy
from geoaft.data.kinds import Articles, Dataset, Judged, Labelled, Modality, Taxonomy
from geoaft.data.own import OwnData
from geoaft.data.tables import Table, matching
from geoaft.errors import InputError, unknown


def from_table(table: Table, data: OwnData, sha256: str) -> Dataset:
    if not data.headings():
        raise InputError(
            "name the columns beside `path`, as in `text: review` and `label: stars`; "
            f"this table has {', '.join(table.header):.200}"
        )
    columns = _Columns(table, data, sha256)
    if data.label:
        return columns.labelled()
    if data.query:
        return columns.judged()
    return columns.taxonomy() if data.child else columns.articles()


class _Columns:
    def __init__(self, table: Table, data: OwnData, sha256: str) -> None:
        self.table, self.data, self.sha256 = table, data, sha256
        self.index = {key: self._find(key, name)[0] for key, name in data.columns().items()}
        if len(set(self.index.values())) < len(self.index):
            twice = Counter(self.index.values()).most_common(1)[0][0]
            raise InputError(f"two keys name the column {table.header[twice]!r}; change one")
        self.numbers, self.rows = list(table.rows), list(table.rows.values())
        if not self.rows:
            raise InputError("there are no rows under the header")
        self.assigned = naming.splits(self._texts("split"), self._place) if data.split else None
        self.groups = None
        if data.group:
            self.groups = naming.groups(self._texts("group"), self.assigned, self._place)

    def labelled(self) -> Labelled:
        labels, parent_of = self._names("label"), None
        if self.data.parent:
            parent_of = self._one_each(labels, self._names("parent"), "label", "parent")
        return labelled(
            *self._inputs(),
            labels,
            sha256=self.sha256,
            assigned=self.assigned,
            groups=self.groups,
            parent_of=parent_of,
        )

    def articles(self) -> Articles:
        return Articles(texts=strings(self._texts("text")), **self._shared(slice(None)))

    def judged(self) -> Judged:
        queries, documents = self._texts("query"), self._texts("document")
        for key in self.index.keys() & {"split", "group"}:
            values = self.assigned if key == "split" and self.assigned else self._names(key)
            self._one_each(queries, values, "query", key)
        rows_of: dict[str, list[int]] = {}
        for n, query in enumerate(queries):
            rows_of.setdefault(query, []).append(n)
        corpus = list(dict.fromkeys(documents))
        limits.refuse_over(limits.PAIRS, len(rows_of) * len(corpus), "queries × documents")
        return Judged(
            queries=strings(rows_of),
            documents=strings(corpus),
            relevant=incidence([[documents[n] for n in own] for own in rows_of.values()], corpus),
            **self._shared([own[0] for own in rows_of.values()]),
        )

    def taxonomy(self) -> Taxonomy:
        # A root may have a row of its own, with no parent.
        rows = [n for n, row in enumerate(self.rows) if naming.spell(row[self.index["parent"]])]
        cells = [self._text(n, key) for n in rows for key in ("child", "parent")]
        names = naming.names(cells, lambda n: self._place(rows[n // 2]), "name")
        limits.refuse_over(limits.NAMES, len(set(names)), "names")
        return taxonomy(zip(names[::2], names[1::2], strict=True), self.sha256)

    def _shared(self, rows: slice | list[int]) -> dict[str, Any]:
        return {
            "sha256": self.sha256,
            "assigned": None if self.assigned is None else np.array(self.assigned)[rows],
            "groups": None if self.groups is None else self.groups[rows],
        }

    def _inputs(self) -> tuple[Modality, NDArray[np.generic]]:
        if self.data.features:
            return "features", self._features()
        if self.data.text_pair:
            pairs = zip(self._texts("text"), self._texts("text_pair"), strict=True)
            return "text pairs", strings(pairs)
        return "texts", strings(self._texts("text"))

    def _features(self) -> NDArray[np.float64]:
        """A cell may hold a list, as embeddings do in Parquet and JSON."""
        found = (n for name in self.data.features or () for n in self._find("features", name))
        chosen = [n for n in dict.fromkeys(found) if n not in self.index.values()]
        lengths = [len(_listed(self.rows[0][n])) for n in chosen]
        if not (owners := np.repeat(chosen, lengths).tolist() if chosen else []):
            raise InputError("`features` names no numbers beside the columns of other keys")
        amount = len(owners) * len(self.rows)
        limits.refuse_over(limits.NUMBERS, amount, "numbers in a table (an .npz may hold more)")
        cells: list[str] = []
        for n, row in enumerate(self.rows):
            values = [_listed(row[column]) for column in chosen]
            if (own := list(map(len, values))) != lengths:
                raise InputError(
                    f"{self._place(n)} has {sum(own)} features and {self._place(0)} has "
                    f"{len(owners)}; give each column lists of one length"
                )
            cells += [str(number).strip() for value in values for number in value]

        def place(cell: int) -> str:
            row, feature = divmod(cell, len(owners))
            return f"{self._place(row)}, column {self.table.header[owners[feature]]!r}"

        return numbers.parse(cells, place, self.table.delimiter == ";").reshape(-1, len(owners))

    def _find(self, key: str, name: str) -> list[int]:
        header = self.table.header
        if not (found := matching(header, name)):
            raise InputError(f"{unknown('column', name, filter(None, header)):.300}", key)
        if len(found) > 1 and not (key == "features" and "*" in name):
            raise InputError(f"{len(found)} columns are named {name!r}; rename all but one", key)
        return found

    def _place(self, n: int) -> str:
        return f"{self.table.unit} {self.numbers[n]}"

    def _text(self, n: int, key: str) -> str:
        cell = self.rows[n][self.index[key]]
        if isinstance(cell, list | dict | bytes):
            kind = type(cell).__name__
            raise InputError(f"{self._place(n)} has a {kind} as its {key}; give a text or a number")
        if not (text := naming.spell(cell)):
            raise InputError(f"{self._place(n)} has no {key}; fill it in or remove it")
        return text

    def _texts(self, key: str) -> list[str]:
        return [self._text(n, key) for n in range(len(self.rows))]

    def _names(self, key: str) -> list[str]:
        return naming.names(self._texts(key), self._place, key)

    def _one_each(self, keys: list[str], values: list[str], *are: str) -> dict[str, str]:
        return naming.one_each(keys, values, self._place, *are)


def _listed(cell: object) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]
