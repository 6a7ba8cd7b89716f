"""Tests of a mean paired difference, as pure functions. Positive differences favour the method."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import special

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Difference:
    mean: float
    standard_error: float
    degrees_of_freedom: float
    by_seed: Scores | None = None
    """Given when seeds are independent, so that the sign test applies."""

    def p_above(self, boundary: float) -> float:
        """The p-value for "above the boundary": the larger of the t test's and the sign test's."""
        boundary += 1e-12 * abs(boundary)  # what only round-off puts above it is a tie
        if self.standard_error:
            t = (self.mean - boundary) / self.standard_error
            p = float(special.stdtr(self.degrees_of_freedom, -t))
        else:
            p = float(self.mean <= boundary)
        if self.by_seed is None:
            return p
        wins = int((self.by_seed > boundary).sum())  # a tie counts against the claim
        return max(p, float(special.bdtrc(wins - 1, len(self.by_seed), 0.5)))

    def p_below(self, boundary: float) -> float:
        flipped = None if self.by_seed is None else -self.by_seed
        mirror = Difference(-self.mean, self.standard_error, self.degrees_of_freedom, flipped)
        return mirror.p_above(-boundary)

    def interval(self, alpha: float) -> tuple[float, float]:
        """The unadjusted 1 − 2α interval."""
        half = float(special.stdtrit(self.degrees_of_freedom, 1 - alpha)) * self.standard_error
        return self.mean - half, self.mean + half


def redrawn(differences: Scores) -> Difference:
    """(seeds,), where each seed drew its own data."""
    seeds = len(differences)
    error = float(differences.std(ddof=1)) / sqrt(seeds)
    return Difference(float(differences.mean()), error, seeds - 1, differences)


@dataclass(frozen=True)
class Components:
    """Variances in d[s, e] = μ + seed[s] + example[e] + residual[s, e]."""

    seed: float
    example: float
    residual: float

    @classmethod
    def of(cls, differences: Scores) -> "Components":
        """From the two-way mean squares of (seeds, examples). A negative estimate becomes 0."""
        seeds, examples = differences.shape
        by_seed, by_example = differences.mean(1), differences.mean(0)
        if seeds == 1:  # only a pilot has one: seeds and examples cannot be told apart
            return cls(0.0, float(by_example.var(ddof=1)), 0.0)
        left = differences - by_seed[:, None] - by_example + differences.mean()
        residual = float(np.square(left).sum()) / ((seeds - 1) * (examples - 1))
        return cls(
            max(0.0, float(by_seed.var(ddof=1)) - residual / examples),
            max(0.0, float(by_example.var(ddof=1)) - residual / seeds),
            residual,
        )

    def error(self, seeds: int, examples: int) -> tuple[float, float]:
        """The mean's standard error, and its Satterthwaite degrees of freedom.

        The variance is (MS_seed + MS_example − MS_residual) / (seeds · examples).
        """
        overlap = self.residual / (seeds * examples)
        from_seeds, from_examples = self.seed / seeds + overlap, self.example / examples + overlap
        variance = from_seeds + from_examples - overlap
        if not variance:
            return 0.0, seeds - 1
        shares = (
            (from_seeds / variance) ** 2 / (seeds - 1)
            + (from_examples / variance) ** 2 / (examples - 1)
            + (overlap / variance) ** 2 / ((seeds - 1) * (examples - 1))
        )
        return sqrt(variance), 1 / shares


def crossed(differences: Scores) -> Difference:
    """(seeds, examples), where every seed was scored on the same examples."""
    error = Components.of(differences).error(*differences.shape)
    return Difference(float(differences.mean()), *error)


def paired(differences: Scores) -> Difference:
    """The test that fits the shape: (seeds,) is redrawn, and (seeds, examples) is crossed."""
    return redrawn(differences) if differences.ndim == 1 else crossed(differences)
