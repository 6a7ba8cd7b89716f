"""`classification`: texts, text pairs or images, through adapted attention and a linear head."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from geoaft.data.kinds import Labelled, SplitName
from geoaft.errors import InputError
from geoaft.measures import DataFacts, Metric
from geoaft.methods.method import Method
from geoaft.tasks.caching import Tensors
from geoaft.tasks.compression import Compression
from geoaft.tasks.encoder_task import PooledTask
from geoaft.tasks.finetune.task import FineTuning, FineTuningProblem
from geoaft.tasks.labels import SHARE, class_metrics, log_loss, metrics_of_classes
from geoaft.tasks.linear_probe import fit_probe
from geoaft.tasks.packing import Packed, Sequences
from geoaft.tasks.streams import Stream


class Examples(NamedTuple):
    sequences: Sequences
    labels: Tensor


class Classification(FineTuning, PooledTask):
    takes = Labelled
    main_metric = "accuracy"

    two_level: bool = False
    """Whether to train and score each class's parent too, by its classes' summed probability."""

    @property
    def metrics(self) -> dict[str, Metric]:  # type: ignore[override]
        found = metrics_of_classes(len(self.dataset.classes))
        return found | ({"parent_accuracy": SHARE} if self.two_level else {})

    def facts(self) -> DataFacts:
        if self.modality == "features":
            raise InputError(
                "holds numeric features, which no model reads; use `prototype`", "data"
            )
        if self.two_level and self.dataset.parents is None:
            raise InputError("these classes have no parents; name a `parent` column", "two_level")
        facts = super().facts()
        self.check_states_fit()
        return facts

    def problem(self, streams: Sequence[Stream]) -> "Classifying":
        return Classifying(self, streams, self.examples("train"), self.examples("validation"))

    def test_split(self, problem: "Classifying") -> Examples:
        return self.examples("test")

    def blank_head(self) -> nn.Linear:
        dim = self.components_kept
        return nn.utils.skip_init(nn.Linear, dim, len(self.dataset.classes))  # type: ignore[no-any-return]

    def examples(self, split: SplitName) -> Examples:
        rows, found = self.division[split], self.states(split, self.depth)
        labels = torch.from_numpy(self.dataset.labels[rows]).to(self.device)
        return Examples(Sequences(found["states"], found["lengths"], self.device), labels)


class Classifying(FineTuningProblem):
    """The head reads PCA coordinates, and starts as the best linear probe of the unadapted model.

    From a blank head, an adapter would get the credit for merely speeding up the head's training.
    """

    task: Classification

    def __init__(
        self, task: Classification, streams: Sequence[Stream], train: Examples, validation: Examples
    ) -> None:
        super().__init__(task, streams, train.sequences)
        self.train, self.validation = train, validation
        self.examples_per_step = min(task.batch_size, len(train.labels))
        self.parents = (
            torch.tensor(task.dataset.parents).to(task.device) if task.two_level else None
        )

    def head(self) -> nn.Linear:
        head = self.task.blank_head()
        head.load_state_dict({name: self._start[name] for name in ("weight", "bias")})
        return head

    def loss(self, model: Any, batch: tuple[Tensor, Packed]) -> Tensor:
        scores = self._scores(model, batch[1].pool(model(batch[1]), self.task.pooling))
        return self._loss(scores, self.train.labels[batch[0]])

    def evaluate(self, model: Any, split: Examples) -> dict[str, Tensor]:
        scores = self._scores(model, self._pooled(model, split.sequences))
        found = class_metrics(scores, split.labels)
        if self.parents is not None:
            right = self._by_parent(scores).argmax(-1) == self.parents[split.labels]
            found["parent_accuracy"] = right.float()
        return {name: values.unsqueeze(0) for name, values in found.items()}

    def compress(self, pooled: Tensor) -> Tensor:
        return Compression(self._start["mean"], self._start["axes"])(pooled)

    def _scores(self, model: Any, pooled: Tensor) -> Tensor:
        scores: Tensor = model.head(self.compress(pooled))
        return scores

    def _loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        loss = log_loss(scores, labels).mean()
        if self.parents is None:
            return loss
        return loss + log_loss(self._by_parent(scores), self.parents[labels]).mean()

    def _by_parent(self, scores: Tensor) -> Tensor:
        return (scores.softmax(-1) @ self._members).clamp(min=1e-30).log()

    @cached_property
    def _members(self) -> Tensor:
        """(classes, parents)"""
        assert self.parents is not None
        return nn.functional.one_hot(self.parents).float()

    @torch.no_grad()
    def _pooled(self, model: Any, sequences: Sequences) -> Tensor:
        pooled = torch.empty(len(sequences), self.task.width, device=self.task.device)
        for chosen, packed in sequences.chunks():
            pooled[chosen] = packed.pool(model(packed), self.task.pooling)
        return pooled

    @cached_property
    def _start(self) -> Tensors:
        task = self.task
        choices = [task.depth, task.image_size, task.pooling, task.latent_dim, task.two_level]
        what = ["head", *choices, task.division.validation.tolist()]
        found = task.disk_cached(what, task.division.train, self._fit_start)
        return {name: tensor.to(task.device) for name, tensor in found.items()}

    def _fit_start(self) -> Tensors:
        unadapted = self.adapted(Method(), self.task.blank_head(), torch.Generator())
        splits = (self.train, self.validation)
        pooled = [self._pooled(unadapted, split.sequences) for split in splits]
        fitted = Compression.fit(pooled[0].double(), self.task.latent_dim)
        compress = Compression(fitted.mean.float(), fitted.axes.float())
        train, validation = ((compress(x), s.labels) for x, s in zip(pooled, splits, strict=True))
        weight, bias = fit_probe(train, validation, len(self.task.dataset.classes), self._loss)
        found = compress._asdict() | {"weight": weight, "bias": bias}
        return {name: tensor.cpu() for name, tensor in found.items()}
