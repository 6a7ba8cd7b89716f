"""`classification`: texts, text pairs or images, through an adapted model and a linear head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.data.kinds import Labelled
from geoaft.errors import InputError
from geoaft.measures import Metric
from geoaft.tasks.caching import Tensors
from geoaft.tasks.finetune.pooled import PooledFineTuning, PooledProblem
from geoaft.tasks.labels import SHARE, class_metrics, log_loss, metrics_of_classes
from geoaft.tasks.linear_probe import Split, fit_probe
from geoaft.tasks.streams import Stream


class Classification(PooledFineTuning[Labelled]):
    takes = Labelled
    truth_field = "labels"
    main_metric = "accuracy"

    two_level: bool = False
    """Whether to train and score each class's parent too, by its classes' summed probability."""

    @property
    def outputs(self) -> int:
        return len(self.dataset.classes)

    @property
    def metrics(self) -> dict[str, Metric]:  # type: ignore[override]
        return metrics_of_classes(self.outputs) | (
            {"parent_accuracy": SHARE} if self.two_level else {}
        )

    def check_data(self) -> None:
        if self.two_level and self.dataset.parents is None:
            raise InputError("these classes have no parents; name a `parent` column", "two_level")
        super().check_data()

    def problem(self, streams: Sequence[Stream]) -> ClassificationProblem:
        return ClassificationProblem(self, streams)


class ClassificationProblem(PooledProblem):
    task: Classification

    def __init__(self, task: Classification, streams: Sequence[Stream]) -> None:
        super().__init__(task, streams)
        self.parents = (
            torch.tensor(task.dataset.parents).to(task.device) if task.two_level else None
        )

    def loss_of(self, outputs: Tensor, truth: Tensor) -> Tensor:
        loss = log_loss(outputs, truth).mean()
        if self.parents is None:
            return loss
        return loss + log_loss(_by_parent(outputs, self.parents), self.parents[truth]).mean()

    def metrics(self, outputs: Tensor, truth: Tensor) -> dict[str, Tensor]:
        found = class_metrics(outputs, truth)
        if self.parents is not None:
            right = _by_parent(outputs, self.parents).argmax(-1) == self.parents[truth]
            found["parent_accuracy"] = right.float()
        return found

    def fit_probe(self, train: Split, validation: Split) -> tuple[Tensor, Tensor]:
        return fit_probe(train, validation, self.task.outputs, self.loss_of)

    def exported_head(self, model: Any) -> tuple[Tensors, dict[str, Any]]:
        tensors, settings = super().exported_head(model)
        return tensors, settings | {"classes": list(self.task.dataset.classes)}


def _by_parent(scores: Tensor, parents: Tensor) -> Tensor:
    return (scores.softmax(-1) @ nn.functional.one_hot(parents).float()).clamp(min=1e-30).log()
