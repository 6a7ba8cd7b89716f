"""Scoring predictions of a number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from geoaft.metrics.jackknife import PREDICTION, TARGET
from geoaft.tasks.labels import LOSS, aggregated

TARGET_METRICS = aggregated("spearman", "pearson") | {"mse": LOSS}


class TargetScale(NamedTuple):
    """Models predict standardised targets, so that their units decide nothing."""

    mean: float
    sd: float

    @classmethod
    def of(cls, training_targets: NDArray[np.float64]) -> TargetScale:
        return cls(float(training_targets.mean()), float(training_targets.std()))

    def standardise(self, targets: Tensor) -> Tensor:
        return ((targets - self.mean) / self.sd).float()

    def metrics(self, standardised: Tensor, targets: Tensor) -> dict[str, Tensor]:
        predictions = standardised.double() * self.sd + self.mean
        return {"mse": (predictions - targets).square(), PREDICTION: predictions, TARGET: targets}
