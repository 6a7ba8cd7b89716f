"""`regression` on numeric features: attend to training examples, and average their targets."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geoaft.data.kinds import Graded, SplitName
from geoaft.errors import InputError
from geoaft.methods.method import Size
from geoaft.methods.scorer import Scorer
from geoaft.tasks.frozen.matching import FrozenFeatures, Matches, Matching
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.targets import TARGET_METRICS, TargetScale


class FeatureRegression(FrozenFeatures[Graded]):
    """Nadaraya and Watson's estimate, with a method's scores as its kernel."""

    takes = Graded
    main_metric = "spearman"
    metrics: ClassVar = TARGET_METRICS

    keys: Size = 512
    """The most training examples to attend to. They are taken at even intervals."""

    @property
    def fixed_scores(self) -> tuple[()]:
        return ()

    def check_data(self) -> None:
        if self.key_count < 2:
            raise InputError("an example must have another to attend to; give at least 2", "keys")
        super().check_data()

    @property
    def key_count(self) -> int:
        return min(self.keys, len(self.division.train))

    def problem(self, streams: Sequence[Stream]) -> KernelRegression:
        return KernelRegression(self, streams)


class KernelRegression(Matching):
    task: FeatureRegression

    def __init__(self, task: FeatureRegression, streams: Sequence[Stream]) -> None:
        rows = task.division.train
        self.scale = TargetScale.of(task.dataset.targets[rows])
        self.places = torch.arange(task.key_count, device=task.device) * len(rows) // task.key_count
        self.keys = task.latent("inputs", rows)[self.places].repeat(1, len(streams), 1, 1)
        super().__init__(task, streams)
        self.targets = self.scale.standardise(self.train.truth[0])
        self.values = self.targets[self.places]
        units = task.units("train")
        self.units = (torch.arange(len(rows)) if units is None else units).to(task.device)

    def keys_and_truth(self, split: SplitName) -> tuple[Tensor, NDArray[np.float64]]:
        return self.keys, self.task.dataset.targets[self.task.division[split]]

    def batches(self) -> Iterator[Matches]:
        """A batch's `truth` holds the examples' places in the training split."""
        features = self.train.queries[0, 0]
        for order in batch_orders(self.streams, len(features), self.task.batch_size):
            yield Matches(features[order][None], self.keys, order.to(features.device))

    def loss(self, model: Scorer, batch: Matches) -> Tensor:
        # An example would otherwise learn to look itself up, or a copy of itself.
        is_own = self.units[batch.truth].unsqueeze(-1) == self.units[self.places]
        scores: Tensor = model(batch.queries, batch.keys)[0].masked_fill(is_own, -1e30)
        return (scores.softmax(-1) @ self.values - self.targets[batch.truth]).square().mean(-1)

    def metrics(self, scores: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return self.scale.metrics(scores.softmax(-1) @ self.values, truth)
