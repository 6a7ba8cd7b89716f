"""Ranking one fixed list of candidates for each query, and the measures of a ranking."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PrivateAttr
from torch import Tensor

from geoaft.data.kinds import Dataset, Rows, SplitName
from geoaft.methods.method import Size
from geoaft.methods.scorer import Scorer
from geoaft.tasks.features import Features
from geoaft.tasks.frozen.matching import FrozenFeatures, Matches, Matching
from geoaft.tasks.split_data import D
from geoaft.tasks.streams import Stream, batch_orders


class RankingTask(FrozenFeatures[D]):
    sides: ClassVar[tuple[str, str]]
    """The data set's fields that hold the queries and the candidates."""

    batch_size: Size = 32

    _distinct_candidates: int | None = PrivateAttr(None)

    @abstractmethod
    def grades(self, rows: Rows) -> NDArray[np.int8]:
        """(queries, candidates): above 0 where a candidate is relevant."""

    @abstractmethod
    def judge(self, ranked: Tensor) -> dict[str, Tensor]:
        """The metrics, from grades in the order of their scores."""

    @property
    def lowest_target_grade(self) -> int:
        """Of the candidates that training ranks first."""
        return 1

    @property
    def candidates(self) -> Rows:
        count = len(getattr(self.dataset, self.sides[1]))
        return np.arange(count) % (self._distinct_candidates or count)

    def timing_proxy(self) -> Self:
        """As many candidates, made of a few that repeat."""
        proxy = super().timing_proxy().changed()
        proxy._distinct_candidates = self.few_examples
        return proxy

    @cached_property
    def features(self) -> Features:
        queries, candidates = self.sides[0], {self.sides[1]: self.candidates}
        return Features(self.encoder, self.pooling, self.latent_dim, queries, candidates)

    @property
    def key_count(self) -> int:
        return len(self.candidates)

    def problem(self, streams: Sequence[Stream]) -> Ranking:
        return Ranking(self, streams)


class Ranking(Matching):
    """The loss is the mean of −log softmax over a query's relevant candidates."""

    task: RankingTask[Dataset]

    def __init__(self, task: RankingTask[Dataset], streams: Sequence[Stream]) -> None:
        self.keys = task.latent(task.sides[1], task.candidates).repeat(1, len(streams), 1, 1)
        super().__init__(task, streams)

    def keys_and_truth(self, split: SplitName) -> tuple[Tensor, NDArray[np.int8]]:
        return self.keys, self.task.grades(self.task.division[split])

    def batches(self) -> Iterator[Matches]:
        queries, shares = self.train.queries[0, 0], self.shares(self.train.of_fit(0))[0]
        for order in batch_orders(self.streams, len(queries), self.task.batch_size):
            yield Matches(queries[order][None], self.keys, shares[order])

    def shares(self, split: Matches) -> Tensor:
        relevant = split.truth >= self.task.lowest_target_grade
        return relevant / relevant.sum(-1, keepdim=True)

    def loss(self, model: Scorer, batch: Matches) -> Tensor:
        log_shares: Tensor = model(batch.queries, batch.keys)[0].log_softmax(-1)
        return (log_shares * batch.truth).sum((1, 2)) / -self.examples_per_step

    def metrics(self, scores: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Equal scores keep the candidates' order."""
        return self.task.judge(
            truth.gather(-1, scores.argsort(dim=-1, descending=True, stable=True))
        )


def ndcg(hits: Tensor, depth: int) -> Tensor:
    """`hits` is boolean, with the ranks on its last axis, here and below."""
    ranks = _ranks(hits)[:depth]
    discounts = 1 / (ranks + 1).log2()
    ideal = ranks <= hits.sum(-1, keepdim=True)
    return (hits[..., :depth] * discounts).sum(-1) / (ideal * discounts).sum(-1)


def recall(hits: Tensor, depth: int) -> Tensor:
    return hits[..., :depth].sum(-1) / hits.sum(-1)


def reciprocal_rank(hits: Tensor) -> Tensor:
    return (hits / _ranks(hits)).amax(-1)


def average_precision(hits: Tensor) -> Tensor:
    return (hits * hits.cumsum(-1) / _ranks(hits)).sum(-1) / hits.sum(-1)


def _ranks(hits: Tensor) -> Tensor:
    return torch.arange(1.0, hits.shape[-1] + 1, device=hits.device)
