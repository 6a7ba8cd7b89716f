"""One vector for each example: its own numbers, or a model's pooled output for a text or image."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geoaft.data import source
from geoaft.data.kinds import Rows, WithInputs
from geoaft.data.own import OwnData
from geoaft.data.scaling import standardised
from geoaft.errors import InputError
from geoaft.models.quantising import Precision, Stored, store
from geoaft.tasks.caching import Tensors
from geoaft.tasks.compression import Compression
from geoaft.tasks.encoder import Encoder
from geoaft.tasks.frozen_forward import embeddings
from geoaft.tasks.packing import Pooling


class Features:
    def __init__(
        self,
        encoder: Encoder,
        pooling: Pooling,
        latent_dim: int | None,
        queries: str = "inputs",
        candidates: Mapping[str, Rows] = {},
    ) -> None:
        """`queries` is the field that holds the examples. A ranking has `candidates`, by field."""
        self.encoder, self.pooling, self.latent_dim = encoder, pooling, latent_dim
        self.data, self.queries, self.candidates = encoder.data, queries, candidates
        self._latents: dict[object, Stored] = {}

    def check(self) -> None:
        encoder, modality = self.encoder, self.data.modality
        if modality == "features" and encoder.model is not None:
            raise InputError("this data already holds numeric features; remove the model", "model")
        if modality == "features":
            train = self._table.inputs[self.data.division.train]
            if (train == train[0]).all():
                raise InputError("every training row has the same features; add some that vary")
        else:
            encoder.check_reads(modality == "images")
            if self.pooling == "first" and encoder.backbone.is_causal:
                raise InputError("a decoder's first token sees no other; use `mean`", "pooling")
        if modality == "images":
            encoder.check_patches(encoder.backbone.config.patch_size)
        if (self.latent_dim or 0) > self._most_components:
            name, most = source.name_of(self.data.source), self._most_components
            raise InputError(f"{name} has only {most} components; ask for fewer", "latent_dim")

    @property
    def fitted_rows(self) -> dict[str, Rows]:
        """By the data set's field, the rows whose principal components are kept."""
        return {self.queries: self.data.division.train, **self.candidates}

    @property
    def components(self) -> int:
        return self.latent_dim or self._most_components

    @property
    def width(self) -> int:
        if self.encoder.model is None:
            return int(self._table.inputs.shape[1])
        return int(self.encoder.backbone.config.hidden_size)

    def __call__(self, field: str, rows: Rows) -> Tensor:
        """Frozen float64 features of these rows of one of the data set's fields."""
        if (encoder := self.encoder).model is None:
            return torch.from_numpy(self._numbers[rows])
        distinct, places = np.unique(rows, return_inverse=True)

        def compute() -> Tensors:
            inputs = encoder.inputs(field, distinct)
            return {"features": embeddings(encoder.backbone, inputs, self.pooling)}

        what = ["features", field, encoder.image_size, self.pooling]
        return encoder.disk_cached(what, distinct, compute)["features"][places].double()

    def latent(self, field: str, rows: Rows, precision: Precision) -> Stored:
        """Compressed, rounded, and kept for all of a job's fits. Callers must not alter it."""
        if (key := (field, rows.tobytes(), precision)) not in self._latents:
            values, nbytes = store(self._compression(self(field, rows)), precision)
            self._latents[key] = Stored(values.to(self.data.context.device), nbytes)
        return self._latents[key]

    @cached_property
    def _compression(self) -> Compression:
        """A ranking's is not centred, so with every component, `base` ranks as the cosine does."""
        fitted = torch.cat([self(*each) for each in self.fitted_rows.items()])
        return Compression.fit(fitted, self.latent_dim, centre=not self.candidates)

    @property
    def _most_components(self) -> int:
        return min(self.width, sum(map(len, self.fitted_rows.values())))

    @property
    def _table(self) -> WithInputs:
        return cast(WithInputs, self.data.dataset)  # no other kind can do without a model

    @cached_property
    def _numbers(self) -> NDArray[Any]:
        given = self.data.source
        if isinstance(given, OwnData) and given.standardise and self._table.columns:
            return standardised(self._table, self.data.division.train)
        return self._table.inputs
