"""What every task on finite data shares: a data set, its one division, and perhaps a model."""

import hashlib
from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeVar, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from geoaft import registry
from geoaft.data import piloted, source
from geoaft.data.duplicates import firsts
from geoaft.data.kinds import (
    Articles,
    Dataset,
    Graded,
    Judged,
    Labelled,
    Prompted,
    Rows,
    SplitName,
    Taxonomy,
)
from geoaft.data.splits import Division, Splits
from geoaft.errors import InputError, under
from geoaft.hashing import sha256
from geoaft.measures import DataFacts, Design
from geoaft.models.checkpoint import Checkpoint, locate
from geoaft.models.quantising import Precision
from geoaft.tasks.caching import Tensors, cached
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import Task

if TYPE_CHECKING:
    from geoaft.models.backbone import Backbone

T = TypeVar("T")

_KINDS: dict[type[Dataset], str] = {
    Labelled: "labelled examples",
    Graded: "examples with numeric targets",
    Prompted: "prompts with responses",
    Judged: "queries with relevant documents",
    Taxonomy: "a taxonomy",
    Articles: "running text",
}


class DatasetTask(Task):
    design: ClassVar[Design] = "crossed"
    takes: ClassVar[type[Dataset]]
    predicts_tokens: ClassVar[bool] = False

    data: source.Data
    splits: Splits = Splits()
    model: str | None = None
    """A folder, or `name` or `name@revision` on the Hugging Face Hub."""
    precision: Precision = "fp32"
    """Of what is frozen: the model's weights if its layers are adapted, or else the features."""
    max_tokens: Annotated[int, Field(ge=4)] = 128

    def components(self) -> list[registry.Component]:
        return source.components(self.data)

    def facts(self) -> DataFacts:
        name = source.name_of(self.data)
        frozen = self._context.revisions.get(name)
        hashes = {name: frozen if frozen in self.dataset.aliases else self.dataset.sha256}
        if self.model is not None:
            hashes[self.model] = self.checkpoint.identity
        rows = self.division.test
        owners = self.units("test")
        if (units := len(rows) if owners is None else int(owners.max()) + 1) < 2:
            raise InputError(
                "test has only one group, or copies of one example, and needs 2; raise its share",
                "splits",
            )
        return DataFacts(
            hashes=hashes,
            test_examples=units,
            test_rows=None if units == len(rows) else len(rows),
            test_digest=sha256([hashes[name], _digest(rows)]),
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
        return torch.from_numpy(
            np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
        )

    def batches_per_epoch(self) -> float:
        return len(self.division.train) / int(getattr(self, "batch_size", 1))

    def record_pilot(self) -> None:
        piloted.record(self._context.home, self.data, self.division.validation, self.takes)

    @cached_property
    def piloted_rows(self) -> Rows:
        with under("data"):
            return piloted.scored_rows(self._context.home, self.data, self.takes)

    def clear_of_pilots(self) -> Self:
        """This task, with the same split unless that would test an example that a pilot scored."""
        rows, groups = self.piloted_rows, self.dataset.groups
        if not len(rows):
            return self
        # The caps play no part, so that the regimes of a sweep over them share their test set.
        tested = self.splits.model_copy(update={"max_test": None}).divide(self.dataset).test
        if not np.isin(
            *((tested, rows) if groups is None else (groups[tested], groups[rows]))
        ).any():
            return self
        listed = " ".join(map(str, rows))
        return self.changed(splits=self.splits.model_copy(update={"piloted": listed}))

    def fetch(self) -> None:
        """Read all of the model that a job will, so that none of it is left to download."""
        if self.model is not None:
            images = hasattr(self.backbone.config, "patch_size")
            _ = self.backbone.image_settings if images else self.backbone.tokenizer
            _ = self.backbone.nbytes

    def prepare(self) -> None:
        self.test_split(self.problem([Stream("", 0)]))

    def timing_proxy(self) -> Self:
        few = self.few_examples
        caps = {key: getattr(self.splits, key) for key in ("max_train", "max_validation")}
        splits = self.splits.model_copy(update={k: min(v or few, few) for k, v in caps.items()})
        return self.changed(splits=splits) if self.model else self

    @property
    def few_examples(self) -> int:
        """Enough for a split of the timing proxy."""
        return max(64, 4 * len(getattr(self.dataset, "classes", ())))

    @cached_property
    def dataset(self) -> Any:
        with under("data"):
            data = source.load(self.data, self._context.home, self.takes)
            if not isinstance(data, self.takes):
                raise InputError(
                    f"holds {_KINDS[type(data)]}; this task takes {_KINDS[self.takes]}"
                )
        return data

    @cached_property
    def division(self) -> Division:
        return self.splits.divide(self.dataset)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        with under("model"):
            if self.model is None:
                raise InputError("this data needs a model to read it; add one")
            return locate(self.model, self._context)

    @property
    def backbone(self) -> "Backbone":
        options = (self.weight_precision, self.device, self.predicts_tokens)
        return _backbone(self.checkpoint, *options, self._context.workers)

    @property
    def weight_precision(self) -> Precision:
        return "fp32"

    def check_model_reads(self, images: bool) -> None:
        config = self.backbone.config
        if images != hasattr(config, "patch_size"):
            raise InputError(f"cannot read {'images' if images else 'text'}", "model")
        if not images and self.max_tokens > (most := self.backbone.most_tokens):
            raise InputError(f"this model reads at most {most} tokens", "max_tokens")

    def disk_cached(self, what: list[Any], rows: Rows, compute: Callable[[], Tensors]) -> Tensors:
        """Cache `compute()` on disk, keyed by the data, the rows, the checkpoint and `what`."""
        model = [self.checkpoint.identity, self.weight_precision, self.max_tokens]
        key = [what, self.dataset.sha256, str(self.data), _digest(rows), model]
        return cached(self._context.cache, key, compute)

    def memoized(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache `compute()` in memory, for all of a job's fits. Callers must not alter it."""
        if key not in self._memos:
            self._memos[key] = compute()
        return cast(T, self._memos[key])

    @cached_property
    def _memos(self) -> dict[Hashable, object]:
        return {}


@lru_cache(maxsize=2)
def _backbone(*arguments: Any) -> "Backbone":
    from geoaft.models.backbone import Backbone  # transformers takes seconds to load

    return Backbone(*arguments)


def _digest(rows: Rows) -> str:
    return hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()
