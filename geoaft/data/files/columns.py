"""A table's named columns, as a data set."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoaft.data.building import graded, incidence, labelled, strings, taxonomy
from geoaft.data.files import limits, naming, numbers, wildcards
from geoaft.data.files.tables import Table, is_left_out, is_named, matching
from geoaft.data.kinds import (
    Articles,
    Dataset,
    Graded,
    Judged,
    Labelled,
    Modality,
    Prompted,
    Taxonomy,
)
from geoaft.data.own import OwnData
from geoaft.errors import InputError, unknown


def from_table(table: Table, data: OwnData, sha256: str, numeric_labels: bool) -> Dataset:
    if not data.headings():
        raise InputError(
            "name the columns beside `path`, as in `text: review` and `label: stars`; "
            f"this table has {', '.join(table.header):.200}"
        )
    columns = _Columns(table, data, sha256)
    if data.label:
        return columns.graded() if numeric_labels else columns.labelled()
    if data.prompt:
        return columns.prompted()
    if data.query:
        return columns.judged()
    return columns.taxonomy() if data.child else columns.articles()


class _Columns:
    def __init__(self, table: Table, data: OwnData, sha256: str) -> None:
        self.table, self.data, self.sha256 = table, data, sha256
        self.index = {key: self._find(key, name)[0] for key, name in data.named().items()}
        if len(set(self.index.values())) < len(self.index):
            twice = Counter(self.index.values()).most_common(1)[0][0]
            raise InputError(f"two keys name the column {table.header[twice]!r}; change one")
        self.numbers, self.rows = list(table.rows), list(table.rows.values())
        if not self.rows:
            raise InputError("there are no rows under the header")
        self.assigned = table.assigned
        if data.split:
            self.assigned = naming.splits(self._texts("split"), self._place)
        elif data.strict and not (table.assigned or data.child):
            self._refuse_unnamed_splits()
        self.groups = None
        if data.group:
            self.groups = naming.groups(
                self._texts("group"), self.assigned, self._place, data.strict
            )

    def labelled(self) -> Labelled:
        labels, parent_of = self._names("label"), None
        if self.data.parent:
            parent_of = self._one_each(labels, self._names("parent"), "label", "parent")
        if self.data.columns:
            self._refuse_header(labels)
        owners = self._owners() if self.data.features else []
        data = labelled(
            self._modality(),
            self._parse(owners) if owners else self._text_inputs(),
            labels,
            sha256=self.sha256,
            assigned=self.assigned,
            groups=self.groups,
            parent_of=parent_of,
        )
        return self._with_columns(data, owners)

    def graded(self) -> Graded:
        if self.data.parent:
            raise InputError("only classes have parents, and not numbers; remove this", "parent")
        self._texts("label")  # refuses an empty cell, or a list
        owners = self._owners() if self.data.features else []
        # Read together, since one decimal mark serves the whole table.
        values = self._parse([*owners, self.index["label"]])
        data = graded(
            self._modality(),
            values[:, :-1].copy() if owners else self._text_inputs(),
            values[:, -1].copy(),
            sha256=self.sha256,
            assigned=self.assigned,
            groups=self.groups,
        )
        return self._with_columns(data, owners)

    def prompted(self) -> Prompted:
        prompts, responses = (strings(self._verbatim(key)) for key in ("prompt", "response"))
        return Prompted(prompts=prompts, responses=responses, **self._shared(slice(None)))

    def articles(self) -> Articles:
        return Articles(texts=strings(self._texts("text")), **self._shared(slice(None)))

    def judged(self) -> Judged:
        queries, documents = self._texts("query"), self._texts("document")
        if self.assigned:
            self._one_each(queries, self.assigned, "query", "split")
        if self.data.group:
            self._one_each(queries, self._names("group"), "query", "group")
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
        names = naming.names(cells, lambda n: self._place(rows[n // 2]), "name", self.data.strict)
        limits.refuse_over(limits.NAMES, len(set(names)), "names")
        return taxonomy(zip(names[::2], names[1::2], strict=True), self.sha256)

    def _shared(self, rows: slice | list[int]) -> dict[str, Any]:
        return {
            "sha256": self.sha256,
            "assigned": None if self.assigned is None else np.array(self.assigned)[rows],
            "groups": None if self.groups is None else self.groups[rows],
        }

    def _with_columns[Supervised: (Labelled, Graded)](
        self, data: Supervised, owners: list[int]
    ) -> Supervised:
        """The data with its features' names, unless `*` matched one that gives the label away."""
        data = replace(data, columns=tuple(self.table.header[n] for n in owners))
        if owners and self.data.strict:
            single = (name for name, count in Counter(data.columns).items() if count == 1)
            wildcards.refuse_giveaways(data, {n for n in single if not is_named(n, self.data)})
        return data

    def _refuse_unnamed_splits(self) -> None:
        for n, name in enumerate(self.table.header):
            if (
                n in self.index.values()
                or is_left_out(name, self.data)
                or is_named(name, self.data)
            ):
                continue
            values = (naming.spell(row[n]).casefold() for row in self.rows)
            if matching([name], "split") or {"train"} < _splits_among(values):
                raise InputError(
                    f"the column {name!r} assigns splits, and the study does not name it; add "
                    f"`split: {name}` to keep them, or `ignore: [{name}]` to draw new ones"
                )

    def _refuse_header(self, labels: list[str]) -> None:
        """With `columns`, a header would be read as the one example of a class of its own."""
        counts = Counter(labels)
        if counts.pop(labels[0]) <= len(self.data.paths()) < min(counts.values(), default=0):
            raise InputError(
                f"{self._place(0)} looks like a header, with the label {labels[0]!r}; remove "
                "this key or that row or, if it is an example, move it down",
                "columns",
            )

    def _modality(self) -> Modality:
        if self.data.features:
            return "features"
        return "text pairs" if self.data.text_pair else "texts"

    def _text_inputs(self) -> NDArray[np.object_]:
        if self.data.text_pair:
            return strings(zip(self._texts("text"), self._texts("text_pair"), strict=True))
        return strings(self._texts("text"))

    def _owners(self) -> list[int]:
        """Each feature's column. A cell may hold a list, as embeddings do in Parquet and JSON."""
        found = (n for name in self.data.features or () for n in self._find("features", name))
        chosen = [n for n in dict.fromkeys(found) if n not in self.index.values()]
        chosen = [n for n in chosen if not is_left_out(self.table.header[n], self.data)]
        if not (owners := [n for n in chosen for _ in _listed(self.rows[0][n])]):
            raise InputError("`features` names no numbers beside the columns of other keys")
        if self.data.strict:
            name, count = Counter(self.table.header[n] for n in chosen).most_common(1)[0]
            if count > 1:
                raise InputError(f"{count} columns are named {name!r}; rename all but one")
        return owners

    def _parse(self, owners: list[int]) -> NDArray[np.float64]:
        """(rows, owners): the numbers in these columns."""
        widths = Counter(owners)
        chosen, lengths = list(widths), list(widths.values())
        amount = len(owners) * len(self.rows)
        limits.refuse_over(limits.NUMBERS, amount, "numbers in a table (an .npz may hold more)")
        cells: list[str] = []
        for n, row in enumerate(self.rows):
            values = [_listed(row[column]) for column in chosen]
            if (own := list(map(len, values))) != lengths:
                extra = self.index["label"] in widths  # a target is no feature
                raise InputError(
                    f"{self._place(n)} has {sum(own) - extra} features and {self._place(0)} has "
                    f"{len(owners) - extra}; give each column lists of one length"
                )
            cells += ["" if x is None else str(x).strip() for value in values for x in value]

        def place(cell: int) -> str:
            row, feature = divmod(cell, len(owners))
            return f"{self._place(row)}, column {self.table.header[owners[feature]]!r}"

        def fix(cell: int) -> str:
            if self.data.columns and cell < len(owners):
                return "correct the cell or, if this row is a header, remove `columns`"
            if owners[cell % len(owners)] == self.index["label"]:
                return numbers.FIX_TARGET
            return "correct the cell, or list the column in `ignore`"

        # Tabs and bars come from any country, and 950 beside 1.200 may be thousands.
        unsure = self.data.strict and self.table.delimiter in ("\t", "|")
        commas_likely = self.table.delimiter == ";" or (unsure and any("." not in c for c in cells))
        return numbers.parse(cells, place, fix, commas_likely).reshape(-1, len(owners))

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

    def _verbatim(self, key: str) -> list[str]:
        """Texts with their no-break spaces too, since a model may have to write them."""
        cells = zip((row[self.index[key]] for row in self.rows), self._texts(key), strict=True)
        return [cell.strip() if isinstance(cell, str) else text for cell, text in cells]

    def _names(self, key: str) -> list[str]:
        return naming.names(self._texts(key), self._place, key, self.data.strict)

    def _one_each(self, keys: list[str], values: list[str], *are: str) -> dict[str, str]:
        return naming.one_each(keys, values, self._place, *are)


def _splits_among(values: Iterable[str]) -> set[str]:
    """The splits that a column's values name, or none if it holds anything else."""
    found = set()
    for value in filter(None, values):
        if value not in naming.SPLITS:
            return set()
        found.add(naming.SPLITS[value])
    return found


def _listed(cell: object) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]
