"""Frozen features scored against frozen keys: what prototypes, retrieval and hierarchy share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from geoaft.data.kinds import Dataset, Rows, SplitName
from geoaft.methods.method import Method, Size
from geoaft.methods.scorer import Scorer
from geoaft.metrics.jackknife import TARGET
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.tasks.describe import describe_scorer
from geoaft.tasks.encoder import Pixels
from geoaft.tasks.features import Features
from geoaft.tasks.packing import Pooling
from geoaft.tasks.split_data import D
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


class FrozenFeatures(DatasetTask[D]):
    image_size: Pixels = 224
    pooling: Pooling = "mean"
    latent_dim: Size | None = None
    """How many principal components of the features to keep. By default, all."""
    batch_size: Size = 128
    temperature: bool = True
    """Whether every method, `base` too, learns a temperature."""

    @cached_property
    def features(self) -> Features:
        return Features(self.encoder, self.pooling, self.latent_dim)

    @property
    @abstractmethod
    def key_count(self) -> int: ...

    def check_data(self) -> None:
        self.features.check()

    def values_per_step(self) -> int:
        return self.key_count * max(self.batch_size, self.features.components)

    def test_split(self, problem: "Matching") -> Matches:
        return problem.matches("test")

    def blank_model(self, method: Method) -> Scorer:
        return Scorer(method, self.features.components, self.temperature, torch.Generator())

    def latent(self, field: str, rows: Rows) -> Tensor:
        return self.features.latent(field, rows, self.precision).values


class Matching(Problem):
    def __init__(self, task: FrozenFeatures[Dataset], streams: Sequence[Stream]) -> None:
        self.task, self.streams, held = task, streams, task.features.fitted_rows.items()
        self.frozen_bytes = sum(task.features.latent(*each, task.precision).nbytes for each in held)
        self.train, self.validation = self.matches("train"), self.matches("validation")
        self.examples_per_step = min(task.batch_size, len(task.division.train))

    @abstractmethod
    def keys_and_truth(self, split: SplitName) -> tuple[Tensor, NDArray[Any]]:
        """(1, fits, keys, d) and (queries, …)."""

    @abstractmethod
    def metrics(self, scores: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Each as (fits, queries), from scores (fits, queries, keys)."""

    def matches(self, split: SplitName) -> Matches:
        task, (keys, truth) = self.task, self.keys_and_truth(split)
        shared = task.latent(task.features.queries, task.division[split]), torch.from_numpy(truth)
        queries, truths = (x.to(task.device).expand(len(self.streams), *x.shape) for x in shared)
        return Matches(queries[None], keys, truths)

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
