"""How far a mean over some data sets carries to others like them: a random-effects model."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from scipy import special

from geoaft.gates.pooling import Noise, Part
from geoaft.gates.statistics import Difference, Scores, paired

_HALVINGS = 60
_LEAST_VARIANCE = 1e-24


def between_variance(estimates: Scores, variances: Scores) -> float:
    """Paule and Mandel's τ²: the one at which Cochran's Q is k − 1, or 0 if Q is below that."""
    low, high = 0.0, float(estimates.var(ddof=1))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if _fit(estimates, variances + middle)[1] > 1:
            low = middle
        else:
            high = middle
    return low


def _fit(estimates: Scores, variances: Scores) -> tuple[float, float]:
    """The mean weighted by precision, and Q over its degrees of freedom."""
    weights = 1 / variances
    mean = float(weights @ estimates / weights.sum())
    return mean, float(weights @ np.square(estimates - mean)) / (len(estimates) - 1)


def random_effects(estimates: Scores, variances: Scores, shared: float = 0) -> Difference:
    """Modified Hartung–Knapp: the larger of its error and the usual one, with t on k − 1.

    `shared` is variance that all the estimates have in common, which their scatter cannot show.
    """
    variances = variances + between_variance(estimates, variances)
    mean, scatter = _fit(estimates, variances)
    variance = max(1.0, scatter) / float((1 / variances).sum())
    return Difference(mean, sqrt(variance + shared), len(estimates) - 1)


def on_other_data(data_sets: Sequence[Part], alpha: float) -> Difference:
    """The mean difference over all data sets like these two or more."""
    found = [paired(each.scores, each.reach) for each in data_sets]
    variances = np.array([_variance(each, alpha) for each in found]).clip(_LEAST_VARIANCE)
    together = Noise.of([Part(each.scores) for each in data_sets]).at(len(data_sets[0].scores))
    apart = sum(each.standard_error**2 for each in found) / len(found) ** 2
    shared = max(0.0, together.standard_error**2 - apart)  # a seed's luck, common to them all
    return random_effects(np.array([each.mean for each in found]), variances, shared)


def _variance(found: Difference, alpha: float) -> float:
    """From the interval, which has a width even where two methods agree on every example."""
    lower, upper = found.interval(alpha)
    return ((upper - lower) / 2 / float(special.stdtrit(found.degrees_of_freedom, 1 - alpha))) ** 2
