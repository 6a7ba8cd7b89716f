"""Per-example predictions and targets → one number.

Each function takes weights of shape (samples, examples) and gives a value for each sample, so that
a jackknife is one call. Where a correlation is undefined, as for a constant prediction, it is 0.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Aggregation = Callable[[Array, Array, Array], Array]


def pearson(predictions: Array, targets: Array, weights: Array) -> Array:
    total = weights.sum(1, keepdims=True)
    # Shifting by one of its own values makes a constant exactly zero.
    x, y = (each - each[..., :1] for each in (predictions, targets))
    x, y = (each - (weights * each).sum(1, keepdims=True) / total for each in (x, y))
    xy, xx, yy = ((weights * each).sum(1) for each in (x * y, x * x, y * y))
    return _ratio(xy, np.sqrt(xx * yy))


def spearman(predictions: Array, targets: Array, weights: Array) -> Array:
    return pearson(_ranks(predictions, weights), _ranks(targets, weights), weights)


def f1(predictions: Array, targets: Array, weights: Array) -> Array:
    """Of the second of two classes."""
    right, predicted, actual = _counts(predictions, targets, weights)
    return _ratio(2 * right, predicted + actual)[:, 1]


def macro_f1(predictions: Array, targets: Array, weights: Array) -> Array:
    """The mean over the classes that are predicted or present."""
    right, predicted, actual = _counts(predictions, targets, weights)
    return _ratio(
        _ratio(2 * right, predicted + actual).sum(1), (predicted + actual > 0).sum(1, float)
    )


def mcc(predictions: Array, targets: Array, weights: Array) -> Array:
    """Matthews' correlation, in Gorodkin's form for any number of classes."""
    right, predicted, actual = _counts(predictions, targets, weights)
    total = weights.sum(1)
    spreads = [total**2 - np.square(each).sum(1) for each in (predicted, actual)]
    agreement = right.sum(1) * total - (predicted * actual).sum(1)
    return _ratio(agreement, np.sqrt(spreads[0] * spreads[1]))


def perplexity(losses: Array, tokens: Array, weights: Array) -> Array:
    """Of the whole corpus, from each article's mean loss and its number of tokens."""
    mean = (weights @ (losses * tokens)) / (weights @ tokens)
    return np.asarray(np.exp(mean.clip(max=300)))


AGGREGATIONS: dict[str, Aggregation] = {
    each.__name__: each for each in (f1, macro_f1, mcc, pearson, perplexity, spearman)
}


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)


def _totals(codes: NDArray[np.intp], weights: Array, size: int) -> Array:
    """(samples, size): the weight of each code."""
    return np.array([np.bincount(codes, row, size) for row in weights], np.float64)


def _ranks(values: Array, weights: Array) -> Array:
    """(samples, examples), up to a constant. Ties share their mean rank."""
    distinct, codes = np.unique(values, return_inverse=True)
    totals = _totals(codes, weights, len(distinct))
    return np.take(totals.cumsum(1) - totals / 2, codes, 1)


def _counts(predictions: Array, targets: Array, weights: Array) -> tuple[Array, Array, Array]:
    """(samples, classes): the right predictions, all predictions, and the true members."""
    predicted, actual = predictions.astype(np.intp), targets.astype(np.intp)
    classes = max(2, int(predicted.max()) + 1, int(actual.max()) + 1)
    right = _totals(actual, weights * (predicted == actual), classes)
    return right, _totals(predicted, weights, classes), _totals(actual, weights, classes)
