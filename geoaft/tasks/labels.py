"""Scoring predictions of a class."""

from torch import Tensor

from geoaft.measures import Metric

SHARE = Metric(higher_is_better=True, per_example=True, fraction=True)
LOSS = Metric(higher_is_better=False, per_example=True)
CLASS_METRICS = {"accuracy": SHARE, "log_loss": LOSS}


def log_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return -scores.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).squeeze(-1)


def class_metrics(scores: Tensor, labels: Tensor) -> dict[str, Tensor]:
    return {"accuracy": (scores.argmax(-1) == labels).float(), "log_loss": log_loss(scores, labels)}
