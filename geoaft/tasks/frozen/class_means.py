"""The problems of `prototype`: class means as keys, for fixed classes or for each seed's own."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from geoaft.data.duplicates import firsts
from geoaft.data.kinds import Rows, SplitName
from geoaft.methods.scorer import Scorer
from geoaft.tasks.frozen.matching import Matches, Matching
from geoaft.tasks.labels import class_metrics, log_loss
from geoaft.tasks.streams import Stream, batch_orders
lazy from geoaft.tasks.frozen.prototype import Prototype

_EPISODES = 32
"""Supports that a few-shot fit cycles through while it trains."""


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
            labels = torch.from_numpy(pool_labels).expand(len(self.streams), -1)
            keys = support[self._supports(labels, f"{split} support")].mean(-2)
        return keys[None], np.searchsorted(classes, task.dataset.labels[rows])

    def batches(self) -> Iterator[Matches]:
        features, labels = self.train.queries[0], self.train.truth
        fits = torch.arange(len(labels), device=labels.device).unsqueeze(1)
        orders = batch_orders(self.streams, labels.shape[1], self.task.batch_size)
        for order, (keys, support) in zip(orders, cycle(self._episodes()), strict=False):
            order = order.to(features.device)
            # An example that is part of its own class's mean would be too easy.
            truth = labels.gather(1, order).masked_fill(support.gather(1, order), -1)
            yield Matches(features[fits, order][None], keys, truth)

    def loss(self, model: Scorer, batch: Matches) -> Tensor:
        losses = log_loss(model(batch.queries, batch.keys)[0], batch.truth.clamp(min=0))
        return losses.where(batch.truth >= 0, 0).sum(-1) / self.examples_per_step

    def metrics(self, scores: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return class_metrics(scores, truth)

    def shares(self, split: Matches) -> Tensor:
        return torch.nn.functional.one_hot(split.truth, split.keys.shape[2]).float()

    def _episodes(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Keys, and a (fits, examples) mask of the few examples behind them."""
        features, labels = self.train.queries[0], self.train.truth.cpu()
        nothing = torch.zeros_like(self.train.truth, dtype=torch.bool)
        if self.task.shots is None:
            yield self.train.keys, nothing
            return
        fits = torch.arange(len(labels), device=features.device).view(-1, 1, 1)
        for episode in range(_EPISODES):
            drawn = self._supports(labels, f"episode {episode}").to(features.device)
            yield features[fits, drawn].mean(-2)[None], nothing.scatter(1, drawn.flatten(1), True)

    def _supports(self, labels: Tensor, purpose: str) -> Tensor:
        """(fits, classes, shots) indices, for labels (fits, examples)."""
        by_stream = dict(zip(self.streams, labels, strict=True))
        drawn = {each: self._support(own, each, purpose) for each, own in by_stream.items()}
        return torch.stack([drawn[stream] for stream in self.streams])

    def _support(self, labels: Tensor, stream: Stream, purpose: str) -> Tensor:
        """Each class's first examples in a shuffle."""
        counts = labels.bincount()
        places = (counts.cumsum(0) - counts).unsqueeze(1) + torch.arange(self.task.shots or 0)
        order = torch.randperm(len(labels), generator=stream.generator(purpose))
        return order[labels[order].argsort(stable=True)][places]


class RedrawnClasses(NearestMean):
    """Each seed divides the classes anew. Examples keep their split, so no pilot sees test's."""

    def matches(self, split: SplitName) -> Matches:
        own = {stream: self._matches(split, stream) for stream in dict.fromkeys(self.streams)}
        queries, keys, truth = map(torch.stack, zip(*map(own.get, self.streams), strict=True))
        return Matches(queries[None], keys[None], truth.to(self.task.device))

    def evaluate(self, model: Scorer, split: Matches) -> dict[str, Tensor]:
        found = super().evaluate(model, split)
        return {name: found[name].double().mean(1) for name in self.task.metrics}

    def _matches(self, split: SplitName, stream: Stream) -> tuple[Tensor, Tensor, Tensor]:
        task, labels = self.task, self.task.dataset.labels
        seed = stream.generator("classes").initial_seed() % 2**32
        splits = task.splits.model_copy(update={"split_seed": seed})
        classes = splits.divide_classes(len(task.dataset.classes))[split]
        rows, pool = task.division[split], task.division.train
        in_pool = np.flatnonzero(np.isin(labels[pool], classes))
        pool_labels = torch.from_numpy(np.searchsorted(classes, labels[pool[in_pool]]))
        support = self._support(pool_labels, stream, f"{split} support")
        keys = task.latent("inputs", pool)[in_pool][support].mean(-2)
        chosen = self._queries(split, classes, stream)
        truth = torch.from_numpy(np.searchsorted(classes, labels[rows[chosen]]))
        return task.latent("inputs", rows)[chosen], keys, truth

    def _queries(self, split: SplitName, classes: Rows, stream: Stream) -> Rows:
        """Places in the split. The classes take turns, up to as many as any draw of them has."""
        rows, same = self.task.division[split], self.task.division.same
        places = np.arange(len(rows)) if same is None else np.unique(firsts(same[rows]))
        places = places[torch.randperm(len(places), generator=stream.generator(f"{split} queries"))]
        labels = self.task.dataset.labels[rows[places]]
        counts = np.bincount(labels, minlength=len(self.task.dataset.classes))
        members = [places[labels == each] for each in classes]
        turns = np.concatenate([np.arange(len(each)) for each in members])
        fewest = np.sort(counts)[: len(classes)].sum()
        return np.concatenate(members)[turns.argsort(kind="stable")[:fewest]]
