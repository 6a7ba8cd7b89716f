"""`prototype`: classify frozen features by scoring them against class means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from geoaft.data.kinds import Labelled, Rows, SplitName
from geoaft.data.splits import NAMES, Division
from geoaft.errors import InputError
from geoaft.measures import Metric
from geoaft.methods.method import Size
from geoaft.methods.scorer import Scorer
from geoaft.tasks.frozen.matching import FrozenFeatures, Matches, Matching
from geoaft.tasks.labels import class_metrics, log_loss, metrics_of_classes
from geoaft.tasks.split_data import SplitData
from geoaft.tasks.streams import Stream, batch_orders

_EPISODES = 32
"""Supports that a few-shot fit cycles through while it trains."""


@dataclass(frozen=True)
class PrototypeData(SplitData[Labelled]):
    """With `shots`, each split has its own classes."""

    shots: int | None

    def check_shots(self) -> None:
        if self.shots is not None:
            labels, classes = self.dataset.labels[self._by_example.train], self.dataset.classes
            counts = np.bincount(labels, minlength=len(classes))
            if counts.min() <= self.shots:
                raise InputError(
                    f"class {classes[counts.argmin()]!r} has {counts.min()} training examples; "
                    "ask for fewer shots than that",
                    "shots",
                )

    @cached_property
    def division(self) -> Division:
        train, validation, test = (self._within(self._by_example[name], name) for name in NAMES)
        return replace(self._by_example, train=train, validation=validation, test=test)

    def support_rows(self, split: SplitName) -> Rows:
        """What a split's class means are taken from: training examples, of its own classes."""
        return self._within(self._by_example.train, split)

    @cached_property
    def _by_example(self) -> Division:
        return self.splits.divide(self.dataset)

    def _within(self, rows: Rows, split: SplitName) -> Rows:
        if self.shots is None:
            return rows
        classes = self.splits.divide_classes(len(self.dataset.classes))[split]
        return rows[np.isin(self.dataset.labels[rows], classes)]


class Prototype(FrozenFeatures[Labelled]):
    takes = Labelled
    main_metric = "accuracy"

    shots: Size | None = None
    """Examples behind each mean, drawn by the seed. Each split then has its own classes."""

    @property
    def metrics(self) -> dict[str, Metric]:  # type: ignore[override]
        return metrics_of_classes(len(self.dataset.classes))

    @cached_property
    def split_data(self) -> PrototypeData:
        return PrototypeData(self.data, self.takes, self.splits, self._context, self.shots)

    def check_data(self) -> None:
        self.split_data.check_shots()
        super().check_data()

    def timing_proxy(self) -> "Prototype":
        return super().timing_proxy().changed(shots=self.shots and 1)

    @property
    def key_count(self) -> int:
        return len(self.dataset.classes)

    def problem(self, streams: Sequence[Stream]) -> "NearestMean":
        return NearestMean(self, streams)


class NearestMean(Matching):
    task: Prototype

    def keys_and_truth(self, split: SplitName) -> tuple[Tensor, Rows]:
        task, data = self.task, self.task.split_data
        rows, pool = data.division[split], data.support_rows(split)
        classes, pool_labels = np.unique(task.dataset.labels[pool], return_inverse=True)
        support = task.latent("inputs", pool)
        if task.shots is None:
            order = torch.from_numpy(pool_labels.argsort(kind="stable"))
            members = order.split(np.bincount(pool_labels).tolist())
            means = torch.stack([support[each].mean(0) for each in members])
            keys = means.repeat(len(self.streams), 1, 1)
        else:
            keys = support[self._draw(torch.from_numpy(pool_labels), f"{split} support")].mean(-2)
        return keys[None], np.searchsorted(classes, task.dataset.labels[rows])

    def batches(self) -> Iterator[Matches]:
        features, labels = self.train.queries[0, 0], self.train.truth[0]
        orders = batch_orders(self.streams, len(labels), self.task.batch_size)
        for order, (keys, support) in zip(orders, cycle(self._episodes()), strict=False):
            order = order.to(features.device)
            taken = features.index_select(0, order.flatten()).view(1, *order.shape, -1)
            # An example that is part of its own class's mean would be too easy.
            yield Matches(taken, keys, labels[order].masked_fill(support.gather(1, order), -1))

    def loss(self, model: Scorer, batch: Matches) -> Tensor:
        losses = log_loss(model(batch.queries, batch.keys)[0], batch.truth.clamp(min=0))
        return losses.where(batch.truth >= 0, 0).sum(-1) / self.examples_per_step

    def metrics(self, scores: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return class_metrics(scores, truth)

    def _episodes(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Keys, and a (fits, examples) mask of the few examples behind them."""
        features, labels = self.train.queries[0, 0], self.train.truth[0].cpu()
        nothing = torch.zeros_like(self.train.truth, dtype=torch.bool)
        if self.task.shots is None:
            yield self.train.keys, nothing
            return
        for episode in range(_EPISODES):
            drawn = self._draw(labels, f"episode {episode}").to(features.device)
            yield features[drawn].mean(-2)[None], nothing.scatter(1, drawn.flatten(1), True)

    def _draw(self, labels: Tensor, purpose: str) -> Tensor:
        """(fits, classes, shots) indices: each class's first examples in a shuffle."""
        counts = labels.bincount()
        places = (counts.cumsum(0) - counts).unsqueeze(1) + torch.arange(self.task.shots or 0)
        drawn = {}
        for stream in dict.fromkeys(self.streams):
            order = torch.randperm(len(labels), generator=stream.generator(purpose))
            drawn[stream] = order[labels[order].argsort(stable=True)][places]
        return torch.stack([drawn[stream] for stream in self.streams])
