"""A metric as the mean of pseudo-values, so that the tests of a mean apply to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geoaft.metrics.aggregations import AGGREGATIONS, Array

PREDICTION, TARGET, UNIT = "prediction", "target", "unit"
"""The names of what a store keeps for each example, to compute these metrics from."""
MOST_GROUPS = 500
_VALUES_AT_ONCE = 2**17  # larger arrays leave the cache


@dataclass(frozen=True)
class Truth:
    """What a split's predictions are judged against."""

    targets: Array
    units: Array
    """Related examples, such as copies, share a number from 0, and are left out together."""

    def score(self, aggregation: str, predictions: Array) -> float:
        everything = np.ones((1, len(self.targets)))
        return float(AGGREGATIONS[aggregation](predictions, self.targets, everything)[0])

    def pseudo_values(self, aggregation: str, predictions: Array) -> Array:
        """One for each group that is left out in turn. Their mean is the score itself."""
        groups = np.arange(self._groups.max() + 1)
        parts = np.array_split(groups, -(-len(groups) * len(self.targets) // _VALUES_AT_ONCE))
        kept = ((self._groups != part[:, None]).astype(np.float64) for part in parts if len(part))
        without = np.concatenate(
            [AGGREGATIONS[aggregation](predictions, self.targets, each) for each in kept]
        )
        influences: Array = (len(groups) - 1) * (without.mean() - without)
        return self.score(aggregation, predictions) + influences

    @cached_property
    def _groups(self) -> np.ndarray:
        """Each unit alone or, where they are many, units dealt at random into equal groups."""
        units = self.units.astype(np.intp)
        if (count := units.max() + 1) <= MOST_GROUPS:
            return units
        return np.take(np.random.RandomState(0).permutation(count) % MOST_GROUPS, units)
