"""Gates on metrics that are not means."""

import numpy as np

from benchmarks.simulated.gates import shares
from benchmarks.simulated.scenarios import ALPHA
from geoaft.gates.comparison import Comparison
from geoaft.gates.pooling import Part
from geoaft.metrics.aggregations import AGGREGATIONS

AGGREGATED = ("spearman", "macro_f1", "mcc")
_CLASSES = (0.5, 0.25, 0.15, 0.1)
STRICT = ALPHA / 5
"""The level at which Holm tests the first of five gates."""


def draw(rng, metric, seeds=5, examples=300):
    """The targets, and two equally good methods' predictions, as (2, seeds, examples).

    Each method has its own error on each example, its own luck with each seed, and noise.
    """
    if metric == "spearman":
        signal = targets = rng.normal(size=(examples, 1))
    else:
        targets = rng.choice(len(_CLASSES), examples, p=_CLASSES)
        signal = 2 * np.eye(len(_CLASSES))[targets]
    luck = np.exp(rng.normal(0, 0.1, (2, seeds, 1, 1)))
    own = rng.normal(0, 0.7, (2, 1, *signal.shape))
    outputs = signal + luck * (own + rng.normal(0, 0.5, (2, seeds, *signal.shape)))
    return targets.ravel(), outputs[..., 0] if metric == "spearman" else outputs.argmax(-1)


def pseudo_values(metric, predictions, targets):
    """What `Truth.pseudo_values` gives for these draws, as a test checks, ten times sooner."""
    size = len(targets)
    if metric == "spearman":  # with no ties, leaving one out lowers each rank above it by 1
        ours, right = (x.argsort().argsort().astype(np.int16) for x in (predictions, targets))
        gaps = (ours - right - (ours > ours[:, None]) + (right > right[:, None])).astype(np.float32)
        own = np.square(ours - right, dtype=float)
        score = 1 - 6 * own.sum() / (size**3 - size)
        without = 1 - 6 * (np.einsum("ij,ij->i", gaps, gaps) - own) / ((size - 1) ** 3 - (size - 1))
    else:  # examples in one cell of the confusion matrix are alike
        codes = len(_CLASSES) * targets + predictions
        cells, place, counts = np.unique(codes, return_inverse=True, return_counts=True)
        actual, predicted = np.divmod(cells, len(_CLASSES))
        found = AGGREGATIONS[metric](predicted, actual, counts - np.eye(len(cells) + 1, len(cells)))
        score, without = found[-1], found[place]
    return score + (size - 1) * (without.mean() - without)


def aggregated_errors(metric, runs, seed=0):
    """False passes and false fails at a margin of 0, and the mean of the two at `STRICT`."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(runs):
        targets, sides = draw(rng, metric)
        ours, theirs = np.array([[pseudo_values(metric, p, targets) for p in s] for s in sides])
        lead = Comparison.of(Part(ours - theirs, is_jackknifed=True), [], False).difference
        is_strict = min(lead.p_above(0), lead.p_below(0)) <= STRICT
        found.append((*shares("superiority", [lead], margin=0), is_strict / 2))
    *rates, strict = np.mean(found, 0)
    return rates, strict
