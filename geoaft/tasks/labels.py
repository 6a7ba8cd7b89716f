"""Scoring predictions of a class."""

from torch import Tensor

from geoaft.measures import Metric
from geoaft.metrics.jackknife import PREDICTION, TARGET

SHARE = Metric(higher_is_better=True, per_example=True, fraction=True)
LOSS = Metric(higher_is_better=False, per_example=True)


def aggregated(*names: str) -> dict[str, Metric]:
    """Fractions that come from all the predictions together."""
    return {name: Metric(higher_is_better=True, fraction=True, aggregation=name) for name in names}


def metrics_of_classes(count: int) -> dict[str, Metric]:
    binary = aggregated("f1") if count == 2 else {}
    return {"accuracy": SHARE, "log_loss": LOSS} | aggregated("macro_f1", "mcc") | binary


def log_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return -scores.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).squeeze(-1)


def class_metrics(scores: Tensor, labels: Tensor) -> dict[str, Tensor]:
    predicted = scores.argmax(-1)
    return {
        "accuracy": (predicted == labels).float(),
        "log_loss": log_loss(scores, labels),
        PREDICTION: predicted.float(),
        TARGET: labels.float(),
    }
