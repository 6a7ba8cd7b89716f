"""`prototype`: classify frozen features by scoring them against class means."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from geoaft import registry
from geoaft.data.table import Labelled, SplitName, Splits
from geoaft.errors import InputError, under
from geoaft.measures import DataFacts, Design, Metric
from geoaft.methods.method import Method, Size
from geoaft.methods.scorer import Scorer
from geoaft.tasks.compression import Compression
from geoaft.tasks.describe import describe_scorer
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.task import Problem, Task


class Examples(NamedTuple):
    features: Tensor  # (1, fits, examples, d)
    labels: Tensor  # (fits, examples)


class Prototype(Task):
    design: ClassVar[Design] = "crossed"
    main_metric = "accuracy"
    metrics: ClassVar = {
        "accuracy": Metric(higher_is_better=True, per_example=True, fraction=True),
        "log_loss": Metric(higher_is_better=False, per_example=True),
    }

    data: str
    splits: Splits = Splits()
    latent_dim: Size | None = None
    """How many principal components to keep. By default, all."""
    batch_size: Size = 128
    temperature: bool = True
    """Whether every method, `base` too, learns a temperature."""

    def components(self) -> list[registry.Component]:
        return [("data set", self.data)]

    def facts(self) -> DataFacts:
        train = self._split("train")
        if (self.latent_dim or 0) > (most := min(train.features.shape)):
            raise InputError(f"{self.data} has only {most} components; ask for fewer", "latent_dim")
        test_examples = len(self.splits.rows(self._whole().labels, "test"))
        return DataFacts(hashes={self.data: self._whole().sha256()}, test_examples=test_examples)

    def problem(self, streams: Sequence[Stream]) -> "Classification":
        return Classification(self, streams, self._split("train"), self._split("validation"))

    def test_split(self, problem: "Classification") -> Examples:
        return problem.prepare(self._split("test"))

    def blank_model(self, method: Method) -> Scorer:
        dim = self.latent_dim or min(self._split("train").features.shape)
        return Scorer(method, dim, self.temperature, torch.Generator())

    def _whole(self) -> Labelled:
        with under("data"):
            data: Labelled = registry.load("data set", self.data)()
        return data

    def _split(self, name: SplitName) -> Labelled:
        return self.splits.take(self._whole(), name)


class Classification(Problem):
    def __init__(
        self, task: Prototype, streams: Sequence[Stream], train: Labelled, validation: Labelled
    ) -> None:
        self.task, self.streams = task, streams
        self.compress = Compression(torch.from_numpy(train.features), task.latent_dim)
        self.train, self.validation = self.prepare(train), self.prepare(validation)
        features, labels = self.train.features[0, 0], self.train.labels[0]
        means = torch.stack([features[labels == label].mean(0) for label in labels.unique()])
        self.prototypes = means.repeat(1, len(streams), 1, 1)
        self.examples_per_step = min(task.batch_size, len(labels))

    def prepare(self, data: Labelled) -> Examples:
        fits = len(self.streams)
        features = self.compress(torch.from_numpy(data.features))
        return Examples(
            features.expand(1, fits, -1, -1), torch.tensor(data.labels).expand(fits, -1)
        )

    def model(self, method: Method, fit: int) -> Scorer:
        generator = self.streams[fit].generator("start")
        scorer = Scorer(method, self.prototypes.shape[-1], self.task.temperature, generator)
        scorer.calibrate(self.train.features[:, :1], self.prototypes[:, :1])
        return scorer

    def batches(self) -> Iterator[Examples]:
        features, labels = self.train.features[0, 0], self.train.labels[0]
        for order in batch_orders(self.streams, len(labels), self.task.batch_size):
            taken = features.index_select(0, order.flatten())
            yield Examples(taken.view(1, *order.shape, -1), labels[order])

    def loss(self, model: Scorer, batch: Examples) -> Tensor:
        losses = _log_loss(model(batch.features, self.prototypes)[0], batch.labels)
        return losses.sum() / self.examples_per_step

    def settle(self, model: Scorer) -> None:
        model.settle(self.train.features, self.prototypes)

    def evaluate(self, model: Scorer, split: Examples) -> dict[str, Tensor]:
        scores = model(split.features, self.prototypes)[0]
        return {
            "accuracy": (scores.argmax(-1) == split.labels).float(),
            "log_loss": _log_loss(scores, split.labels),
        }

    def describe(self, model: Scorer) -> dict[str, Tensor]:
        return describe_scorer(model, self.validation.features, self.prototypes)


def _log_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return -scores.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).squeeze(-1)
