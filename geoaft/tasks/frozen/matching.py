"""Frozen features scored against frozen keys: what prototypes, retrieval and hierarchy share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from geoaft.data.kinds import Rows
from geoaft.methods.method import Method, Size
from geoaft.methods.scorer import Scorer
from geoaft.metrics.jackknife import TARGET
from geoaft.models.quantising import Stored, store
from geoaft.tasks.compression import Compression
from geoaft.tasks.describe import describe_scorer
from geoaft.tasks.encoder_task import PooledTask
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import FROZEN_BYTES, Problem

_PAIRS_AT_ONCE = 2**17
"""For each fit, in calibration and in scoring."""


class Matches(NamedTuple):
    queries: Tensor  # (1, fits, queries, d)
    keys: Tensor  # (1, fits, keys, d)
    truth: Tensor  # (fits, queries, …)

    def sample(self) -> tuple[Tensor, Tensor]:
        """Evenly spaced queries, and the keys."""
        stride = 1 + self.queries.shape[2] * self.keys.shape[2] // _PAIRS_AT_ONCE
        return self.queries[:, :, ::stride], self.keys

    def parts(self, fewest: int) -> Iterator["Matches"]:
        count = max(fewest, _PAIRS_AT_ONCE // self.keys.shape[2])
        for queries, truth in zip(
            self.queries.split(count, 2), self.truth.split(count, 1), strict=True
        ):
            yield Matches(queries, self.keys, truth)


class FrozenFeatures(PooledTask):
    batch_size: Size = 128
    temperature: bool = True
    """Whether every method, `base` too, learns a temperature."""

    @property
    @abstractmethod
    def key_count(self) -> int: ...

    @abstractmethod
    def fit_compression(self) -> Compression: ...

    def values_per_step(self) -> int:
        return self.key_count * max(self.batch_size, self.components_kept)

    def blank_model(self, method: Method) -> Scorer:
        return Scorer(method, self.components_kept, self.temperature, torch.Generator())

    def latent(self, field: str, rows: Rows) -> Stored:
        """Features, compressed and rounded to the precision."""

        def compute() -> Stored:
            compress = self.memoized("compression", self.fit_compression)
            values, nbytes = store(compress(self.features(field, rows)), self.precision)
            return Stored(values.to(self.device), nbytes)

        return self.memoized((field, rows.tobytes()), compute)


class Matching(Problem):
    train: Matches
    validation: Matches

    def __init__(self, task: FrozenFeatures, streams: Sequence[Stream], frozen_bytes: int) -> None:
        self.task, self.streams, self.frozen_bytes = task, streams, frozen_bytes

    @abstractmethod
    def metrics(self, scores: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Each as (fits, queries), from scores (fits, queries, keys)."""

    def for_each_fit(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.task.device).expand(len(self.streams), *tensor.shape)

    def model(self, method: Method, fit: int) -> Scorer:
        q, k = (x[:, fit : fit + 1] for x in self.train.sample())
        generator = self.streams[fit].generator("start")
        scorer = Scorer(method, q.shape[-1], self.task.temperature, generator).to(q.device)
        scorer.calibrate(q, k)
        return scorer

    def settle(self, model: Scorer) -> None:
        model.settle(*self.train.sample())

    def evaluate(self, model: Scorer, split: Matches) -> dict[str, Tensor]:
        parts = []
        for part in split.parts(4 * self.task.batch_size):  # a method redoes its keys for each
            scores = model(part.queries, part.keys)[0]
            poison = scores.sum(-1) * 0  # a ranking would hide scores that are not finite
            found = self.metrics(scores, part.truth)
            parts.append({k: v if k == TARGET else v + poison for k, v in found.items()})
        return {name: torch.cat([part[name] for part in parts], 1) for name in parts[0]}

    def describe(self, model: Scorer) -> dict[str, Tensor]:
        size = torch.full((len(self.streams),), self.frozen_bytes)
        return describe_scorer(model, *self.validation.sample()) | {FROZEN_BYTES: size}
