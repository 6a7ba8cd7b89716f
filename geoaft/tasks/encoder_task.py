"""Tasks whose model reads each text or image whole."""

from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from geoaft.data import source
from geoaft.data.kinds import Rows, SplitName
from geoaft.data.own import OwnData
from geoaft.data.scaling import standardised
from geoaft.data.splits import NAMES
from geoaft.errors import InputError
from geoaft.measures import DataFacts
from geoaft.methods.method import Size
from geoaft.tasks.caching import Tensors
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.tasks.frozen_forward import (
    ImageInputs,
    Inputs,
    TokenInputs,
    embeddings,
    lower_states,
    refuse_too_many,
)
from geoaft.tasks.packing import Pooling

Pixels = Annotated[int, Field(ge=4, le=1024)]
_MOST_EXTRA_TOKENS = 32  # of an image, such as class and register tokens


class EncoderTask(DatasetTask):
    image_size: Pixels = 224

    @property
    def modality(self) -> str:
        return getattr(self.dataset, "modality", "texts")

    @property
    def patch(self) -> int:
        return int(self.backbone.config.patch_size)

    def check_patches(self, fewest: int = 1) -> None:
        """`fewest` is along a side."""
        if self.image_size % self.patch or self.image_size < fewest * self.patch:
            raise InputError(
                f"must be a multiple of the patch size, {self.patch}, "
                f"from {fewest * self.patch} on",
                "image_size",
            )

    def check_states_fit(self) -> None:
        longest = self.max_tokens
        if self.modality == "images":
            longest = (self.image_size // self.patch) ** 2 + _MOST_EXTRA_TOKENS
        for rows in map(self.division.__getitem__, NAMES):
            refuse_too_many(self.backbone, len(rows) * longest, partial(self._tokens, rows))

    def inputs(self, field: str, rows: Rows) -> Inputs:
        items = getattr(self.dataset, field)
        if self.modality == "images":
            return ImageInputs(self.backbone, items, rows.tolist(), self.image_size)
        return TokenInputs.of(self.backbone, items[rows], self.max_tokens)

    def states(self, split: SplitName, layers: int) -> Tensors:
        """What enters the model's top `layers` layers."""
        rows = self.division[split]
        return self.disk_cached(
            ["states", layers, self.image_size],
            rows,
            lambda: lower_states(self.backbone, self.inputs("inputs", rows), layers),
        )

    def _tokens(self, rows: Rows) -> int:
        return int(self.inputs("inputs", rows).lengths.sum())


class PooledTask(EncoderTask):
    """A task that sees one vector for each text or image."""

    pooling: Pooling = "mean"
    latent_dim: Size | None = None
    """How many principal components of that vector to keep. By default, all."""

    def facts(self) -> DataFacts:
        if self.modality == "features" and self.model is not None:
            raise InputError("this data already holds numeric features; remove the model", "model")
        if self.modality == "features":
            if not np.ptp(self.dataset.inputs[self.division.train], axis=0).any():
                raise InputError("every training row has the same features; add some that vary")
        else:
            self.check_model_reads(self.modality == "images")
            if self.pooling == "first" and self.backbone.is_causal:
                raise InputError("a decoder's first token sees no other; use `mean`", "pooling")
        if self.modality == "images":
            self.check_patches()
        if (self.latent_dim or 0) > self.most_components:
            name, most = source.name_of(self.data), self.most_components
            raise InputError(f"{name} has only {most} components; ask for fewer", "latent_dim")
        return super().facts()

    @property
    def few_examples(self) -> int:
        return max(super().few_examples, self.latent_dim or 0)

    @property
    def most_components(self) -> int:
        return min(self.width, len(self.division.train))

    @property
    def components_kept(self) -> int:
        return self.latent_dim or self.most_components

    @property
    def width(self) -> int:
        if self.model is None:
            return int(self.dataset.inputs.shape[1])
        return int(self.backbone.config.hidden_size)

    @cached_property
    def _numbers(self) -> NDArray[Any]:
        if isinstance(self.data, OwnData) and self.data.standardise and self.dataset.columns:
            return standardised(self.dataset, self.division.train)
        return np.asarray(self.dataset.inputs)

    def features(self, field: str, rows: Rows) -> Tensor:
        """Frozen float64 features of these rows of one of the data set's fields."""
        if self.model is None:
            return torch.from_numpy(self._numbers[rows])

        distinct, places = np.unique(rows, return_inverse=True)

        def compute() -> Tensors:
            inputs = self.inputs(field, distinct)
            return {"features": embeddings(self.backbone, inputs, self.pooling)}

        what = ["features", field, self.image_size, self.pooling]
        return self.disk_cached(what, distinct, compute)["features"][places].double()
