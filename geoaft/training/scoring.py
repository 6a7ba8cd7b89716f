"""What a task's `evaluate` returns → the metrics that a cell's lock registers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from geoaft.measures import Metric
from geoaft.metrics.jackknife import PREDICTION, TARGET, Truth
from geoaft.tasks.task import Task

Split = Literal["validation", "test"]


@dataclass(frozen=True)
class Scoring:
    task: Task
    metrics: Mapping[str, Metric]
    selects_by: str
    """The metric that chooses between checkpoints, and between trials."""

    def scores(self, outputs: dict[str, Tensor], split: Split) -> dict[str, Tensor]:
        """Each metric as (fits,) or (fits, units), and the predictions if a metric needs them."""
        units, truth, found = self.task.units(split), self.truth(outputs, split), {}
        for name, metric in self.metrics.items():
            if truth and metric.aggregation:
                found[name] = _aggregate(truth, metric.aggregation, outputs[PREDICTION])
            elif units is not None and outputs[name].dim() == 2:
                rows = outputs[name].cpu().double()
                found[name] = torch.stack([units.bincount(row) / units.bincount() for row in rows])
            else:
                found[name] = outputs[name].cpu().double()
        return found | ({PREDICTION: outputs[PREDICTION].cpu().double()} if truth else {})

    def means(self, outputs: dict[str, Tensor], split: Split) -> dict[str, Tensor]:
        """Each metric as (fits,)."""
        found = self.scores(outputs, split)
        return {name: found[name].view(len(found[name]), -1).mean(1) for name in self.metrics}

    def truth(self, outputs: dict[str, Tensor], split: Split) -> Truth | None:
        if not any(metric.aggregation for metric in self.metrics.values()):
            return None
        targets, units = outputs[TARGET][0].cpu().double().numpy(), self.task.units(split)
        return Truth(targets, np.asarray(range(len(targets)) if units is None else units, float))


def _aggregate(truth: Truth, aggregation: str, predictions: Tensor) -> Tensor:
    rows = predictions.cpu().double().numpy()
    values = [truth.score(aggregation, row) if np.isfinite(row).all() else np.nan for row in rows]
    return torch.tensor(values, dtype=torch.float64)
