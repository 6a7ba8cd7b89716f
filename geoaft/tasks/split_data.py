"""A task's data set, and its one division into train, validation and test."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from geoaft.data import kinds, piloted, source
from geoaft.data.duplicates import firsts
from geoaft.data.kinds import Dataset, Modality, Rows, SplitName, WithInputs
from geoaft.data.source import Data
from geoaft.data.splits import Division, Splits
from geoaft.errors import InputError, under
from geoaft.hashing import sha256
from geoaft.measures import DataFacts
from geoaft.run_context import RunContext

D = TypeVar("D", bound=Dataset, covariant=True)
"""As a type parameter it would be inferred invariant, from the cached properties."""

_KINDS: dict[type[Dataset], str] = {
    kinds.Labelled: "labelled examples",
    kinds.Graded: "examples with numeric targets",
    kinds.Prompted: "prompts with responses",
    kinds.Judged: "queries with relevant documents",
    kinds.Taxonomy: "a taxonomy",
    kinds.Articles: "running text",
}


@dataclass(frozen=True)
class SplitData(Generic[D]):  # noqa: UP046
    """Nothing is read until it is needed."""

    source: Data
    kind: type[D]
    splits: Splits
    context: RunContext

    @cached_property
    def dataset(self) -> D:
        with under("data"):
            data = source.load(self.source, self.context.home, self.kind)
            if not isinstance(data, self.kind):
                raise InputError(f"holds {_KINDS[type(data)]}; this task takes {_KINDS[self.kind]}")
        return data

    @cached_property
    def division(self) -> Division:
        return self.splits.divide(self.dataset)

    @property
    def modality(self) -> Modality:
        return self.dataset.modality if isinstance(self.dataset, WithInputs) else "texts"

    def facts(self, model_hashes: dict[str, str]) -> DataFacts:
        name = source.name_of(self.source)
        frozen = self.context.revisions.get(name)
        hashes = {name: frozen if frozen in self.dataset.aliases else self.dataset.sha256}
        hashes |= model_hashes
        rows, owners = self.division.test, self.units("test")
        if (units := len(rows) if owners is None else int(owners.max()) + 1) < 2:
            raise InputError(
                "test has only one group, or copies of one example, and needs 2; raise its share",
                "splits",
            )
        return DataFacts(
            hashes=hashes,
            test_examples=units,
            test_rows=None if units == len(rows) else len(rows),
            test_digest=sha256([hashes[name], digest(rows)]),
            overlaps=self.division.overlaps,
            columns=tuple(dict.fromkeys(getattr(self.dataset, "columns", ()))),
        )

    def units(self, split: SplitName) -> Tensor | None:
        """The rows of a group, or the copies of a row, are one unit."""
        rows, groups, same = self.division[split], self.dataset.groups, self.division.same
        if groups is None and same is None:
            return None
        if same is not None:
            rows = rows[firsts(same[rows])]
        owners = rows if groups is None else groups[rows]
        return torch.from_numpy(np.unique(owners, return_inverse=True)[1])

    def record_pilot(self) -> None:
        piloted.record(self.context.home, self.source, self.division.validation, self.kind)

    @cached_property
    def piloted_rows(self) -> Rows:
        with under("data"):
            return piloted.scored_rows(self.context.home, self.source, self.kind)

    def tests_piloted_rows(self) -> bool:
        """The caps play no part, so that the regimes of a sweep over them share their test set."""
        rows, groups = self.piloted_rows, self.dataset.groups
        if not len(rows):
            return False
        tested = self.splits.model_copy(update={"max_test": None}).divide(self.dataset).test
        if groups is not None:
            tested, rows = groups[tested], groups[rows]
        return bool(np.isin(tested, rows).any())


def digest(rows: Rows) -> str:
    return hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()
