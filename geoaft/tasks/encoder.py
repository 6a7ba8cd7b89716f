"""A pretrained model as it reads one data set. What it computes is cached on disk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from geoaft.data.kinds import Dataset, Rows, SplitName
from geoaft.data.splits import NAMES
from geoaft.errors import InputError, under
from geoaft.models.checkpoint import Checkpoint, locate
from geoaft.models.quantising import Precision
from geoaft.tasks.caching import Tensors, cached
from geoaft.tasks.frozen_forward import (
    ImageInputs,
    TokenInputs,
    lower_states,
    principal_directions,
    refuse_too_many,
)
from geoaft.tasks.split_data import SplitData, digest
lazy from geoaft.models.backbone import Backbone
lazy from geoaft.models.narrowing import narrow_by
lazy from geoaft.models.sites import find_sites

Pixels = Annotated[int, Field(ge=4, le=1024)]
_MOST_EXTRA_TOKENS = 32  # of an image, such as class and register tokens
_MOST_PRINCIPAL_EXAMPLES = 512


@dataclass(frozen=True)
class Encoder:
    """The fields after `predicts_tokens` are the task's options of those names, if it has them."""

    data: SplitData[Dataset]
    precision: Precision
    predicts_tokens: bool
    model: str | None
    max_tokens: int
    image_size: int = 0
    cache: bool = True
    qk_dim: int | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        with under("model"):
            if self.model is None:
                raise InputError("this data needs a model to read it; add one")
            return locate(self.model, self.data.context)

    @property
    def backbone(self) -> Backbone:
        if self.qk_dim:
            return self._narrow_backbone
        return _backbone(*self._loading, self.data.context.workers)

    @property
    def _loading(self) -> tuple[Any, ...]:
        return self.checkpoint, self.precision, self.data.context.device, self.predicts_tokens

    @cached_property
    def _narrow_backbone(self) -> Backbone:
        """It depends on the training data, so no other encoder shares it."""

        def narrows() -> Any:
            train = self.data.division.train
            rows = train[:: 1 + len(train) // _MOST_PRINCIPAL_EXAMPLES]
            inputs = partial(replace(self, qk_dim=None).inputs, "inputs", rows)
            found = self.disk_cached(
                ["directions", self.image_size],
                rows,
                lambda: principal_directions(self._loading, inputs(), self.qk_dim or 0),
            )
            return narrow_by(found, self.data.context.device)

        return _backbone.__wrapped__(*self._loading, self.data.context.workers, narrows)

    def check_qk_dim(self) -> None:
        if self.qk_dim and self.qk_dim > (most := find_sites(self.backbone.blank)[0].head_dim):
            raise InputError(f"this model's heads have only {most} dimensions", "qk_dim")

    @property
    def reads_images(self) -> bool:
        return hasattr(self.backbone.config, "patch_size")

    def check_reads(self, images: bool) -> None:
        if images != self.reads_images:
            raise InputError(f"cannot read {'images' if images else 'text'}", "model")
        if not images and self.max_tokens > (most := self.backbone.most_tokens):
            raise InputError(f"this model reads at most {most} tokens", "max_tokens")

    def check_patches(self, patch: int, fewest: int = 1) -> None:
        """`fewest` is along a side."""
        if self.image_size % patch or self.image_size < fewest * patch:
            problem = f"must be a multiple of the patch size, {patch}, from {fewest * patch} on"
            raise InputError(problem, "image_size")

    def check_states_fit(self) -> None:
        longest = self.max_tokens
        if self.reads_images:
            longest = (self.image_size // self.backbone.config.patch_size) ** 2 + _MOST_EXTRA_TOKENS
        for rows in map(self.data.division.__getitem__, NAMES):
            refuse_too_many(self.backbone, len(rows) * longest, partial(self._tokens, rows))

    def fetch(self) -> None:
        """Read all of the model that a job will, so that none of it is left to download."""
        if self.model is not None:
            _ = self.backbone.image_settings if self.reads_images else self.backbone.tokenizer
            self._load_weights()

    def weight_bytes(self) -> Tensor:
        def count() -> Tensors:
            return {"bytes": torch.tensor([self._load_weights()])}

        what = ["bytes", self.predicts_tokens, self.cache]
        return self.disk_cached(what, np.arange(0), count)["bytes"]

    def inputs(self, field: str, rows: Rows) -> ImageInputs | TokenInputs:
        items = getattr(self.data.dataset, field)
        if self.data.modality == "images":
            return ImageInputs(self.backbone, items, rows.tolist(), self.image_size)
        return TokenInputs.of(self.backbone, items[rows], self.max_tokens)

    def states(self, split: SplitName, layers: int) -> Tensors:
        """What enters the model's top `layers` layers."""
        what, rows = ["states", layers, self.image_size], self.data.division[split]
        return self.disk_cached(
            what, rows, lambda: lower_states(self.backbone, self.inputs("inputs", rows), layers)
        )

    def disk_cached(self, what: list[Any], rows: Rows, compute: Callable[[], Tensors]) -> Tensors:
        """Cache `compute()` on disk, keyed by the data, the rows, the checkpoint and `what`."""
        model = [self.checkpoint.identity, self.precision, self.max_tokens]
        if self.qk_dim:
            model += [self.qk_dim, digest(self.data.division.train)]
        key = [what, self.data.dataset.sha256, str(self.data.source), digest(rows), model]
        return cached(self.data.context.cache, key, compute)

    def _tokens(self, rows: Rows) -> int:
        return int(self.inputs("inputs", rows).lengths.sum())

    def _load_weights(self) -> int:
        """Their size in bytes."""
        if self.cache:
            return self.backbone.nbytes
        if not self.backbone.whole_bytes:
            self.backbone.whole()
        return self.backbone.whole_bytes


@lru_cache(maxsize=2)
def _backbone(*arguments: Any) -> Backbone:
    return Backbone(*arguments)
