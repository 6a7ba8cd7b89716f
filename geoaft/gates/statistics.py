"""Tests of a mean paired difference, as pure functions. Positive differences favour the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special

Scores = NDArray[np.float64]

_HALVINGS = 50
FEW_CONTESTED = 30
"""Below this many examples, Tango's variance alone errs a little too often. So it is also the
most degrees of freedom that they get."""


class Bounded(Protocol):
    """Scores with a range, whose standard error therefore depends on the hypothesis."""

    @property
    def reach(self) -> float: ...

    def widen(self, error: float, boundary: float) -> float: ...

    def mirrored(self) -> Bounded: ...


@dataclass(frozen=True)
class Contested:
    """How often each side wins an example outright, for scores between 0 and 1.

    A sample with few such examples underrates their variance. Tango (1998) estimates it under the
    hypothesis instead. A partial win counts by its size.
    """

    wins: float
    losses: float
    examples: int
    reach: float
    """The largest possible difference: 1, or 2 between two leads."""

    @classmethod
    def of(cls, differences: Scores, reach: float) -> Contested:
        wins, losses = (float((sign * differences).clip(0).mean()) / reach for sign in (1, -1))
        return cls(wins, losses, differences.shape[1], reach)

    @property
    def lead(self) -> float:
        return (self.wins - self.losses) * self.reach

    def widen(self, error: float, boundary: float) -> float:
        """The standard error if the truth were on the boundary. It is never below `error`."""
        lead, either = self.wins - self.losses, self.wins + self.losses
        null = min(1.0, max(-1.0, boundary / self.reach))
        b, c = (2 - lead) * null - either, -self.losses * null * (1 - null)
        losses = (sqrt(max(0.0, b * b - 8 * c)) - b) / 4  # the likeliest share, given the null
        restricted, wald = max(0.0, 2 * losses + null * (1 - null)), either - lead**2
        if error > 1e-12 and wald > 0:
            return error * sqrt(max(1.0, restricted / wald))
        return self.reach * sqrt(restricted / self.examples)

    def mirrored(self) -> Contested:
        return replace(self, wins=self.losses, losses=self.wins)


@dataclass(frozen=True)
class Difference:
    mean: float
    standard_error: float
    degrees_of_freedom: float
    by_seed: Scores | None = None
    """Given when seeds are independent, so that the sign test applies."""
    contested: Bounded | None = None

    def p_above(self, boundary: float) -> float:
        """The p-value for "above the boundary": the larger of the t test's and the sign test's."""
        boundary += 1e-12 * abs(boundary)  # what only round-off puts above it is a tie
        if error := self.error_at(boundary):
            p = float(special.stdtr(self.degrees_of_freedom, (boundary - self.mean) / error))
        else:
            p = float(self.mean <= boundary)
        if self.by_seed is None:
            return p
        wins = int((self.by_seed > boundary).sum())  # a tie counts against the claim
        return max(p, float(special.bdtrc(wins - 1, len(self.by_seed), 0.5)))

    def p_below(self, boundary: float) -> float:
        return self._mirrored().p_above(-boundary)

    def interval(self, level: float) -> tuple[float, float]:
        """The boundaries that the t test cannot reject at this level: a 1 − 2·level interval."""
        return self._lower(level), -self._mirrored()._lower(level)

    def bounds(self, level: float) -> tuple[float, float]:
        """`interval`, widened until the sign test agrees. With too few seeds it is infinite."""
        lower, upper = self.interval(level)
        if self.by_seed is None:
            return lower, upper
        ordered, seeds = np.sort(self.by_seed), len(self.by_seed)
        if not (rank := int((special.bdtr(np.arange(seeds), seeds, 0.5) <= level).sum())):
            return -inf, inf
        return min(lower, float(ordered[rank - 1])), max(upper, float(ordered[-rank]))

    def cautious(self, seeds: int, from_seeds: float) -> Difference:
        """With at most seeds − 1 degrees of freedom, over the seeds' share of the variance.

        Satterthwaite's formula squares that share. Where a few seeds make most of the noise and
        happen to agree, it then gives too many.
        """
        if seeds == 1 or from_seeds < 1e-24:
            return self
        most = (seeds - 1) * self.standard_error**2 / from_seeds
        return replace(self, degrees_of_freedom=min(self.degrees_of_freedom, most))

    def error_at(self, boundary: float) -> float:
        """The standard error, if the truth were on the boundary."""
        error = self.standard_error
        return self.contested.widen(error, boundary) if self.contested else error

    def _lower(self, level: float) -> float:
        t = float(special.stdtrit(self.degrees_of_freedom, 1 - level))
        if self.contested is None:
            return self.mean - t * self.standard_error
        rejected, kept = -self.contested.reach, self.mean
        for _ in range(_HALVINGS):
            middle = (rejected + kept) / 2
            if self.mean - middle > t * self.error_at(middle):
                rejected = middle
            else:
                kept = middle
        return kept

    def _mirrored(self) -> Difference:
        return replace(
            self,
            mean=-self.mean,
            by_seed=None if self.by_seed is None else -self.by_seed,
            contested=self.contested and self.contested.mirrored(),
        )


def redrawn(differences: Scores) -> Difference:
    """(seeds,), where each seed drew its own data or has only one score."""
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
    def of(cls, differences: Scores) -> Components:
        """From the two-way mean squares of (seeds, examples). A negative estimate becomes 0."""
        seeds, examples = differences.shape
        by_seed, by_example = differences.mean(1), differences.mean(0)
        if seeds == 1:  # then the examples are all that is sampled
            return cls(0.0, float(by_example.var(ddof=1)), 0.0)
        left = differences - by_seed[:, None] - by_example + differences.mean()
        residual = float(np.square(left).sum()) / ((seeds - 1) * (examples - 1))
        return cls(
            max(0.0, float(by_seed.var(ddof=1)) - residual / examples),
            max(0.0, float(by_example.var(ddof=1)) - residual / seeds),
            residual,
        )

    def error(self, seeds: int, examples: int) -> tuple[float, float]:
        return crossed_error(self.seed, [(self, examples)], seeds)

    def scaled(self, factor: float) -> Components:
        """Of the differences times a factor."""
        return Components(*(factor**2 * v for v in (self.seed, self.example, self.residual)))


def crossed_error(
    seed: float, sets: Sequence[tuple[Components, int]], seeds: int
) -> tuple[float, float]:
    """The standard error of a sum over test sets of these sizes, and Satterthwaite's freedom.

    `seed` is the variance of a seed's effect on the sum. With one test set, the squared error is
    (MS_seed + MS_example − MS_residual) / (seeds · examples).
    """
    from_seeds, terms = seed / seeds, []
    for each, examples in sets:
        overlap = each.residual / (seeds * examples)
        from_seeds += overlap
        terms.append((each.example / examples + overlap, examples - 1))
        terms.append((-overlap, (seeds - 1) * (examples - 1)))
    terms.append((from_seeds, seeds - 1))
    if not (variance := sum(term for term, _ in terms)):
        return 0.0, seeds - 1 or sets[0][1] - 1
    shares = sum((term / variance) ** 2 / freedom for term, freedom in terms if freedom)
    return sqrt(variance), 1 / shares


def has_few_contested(differences: Scores) -> bool:
    return bool(differences.any(0).sum() < FEW_CONTESTED)


def crossed(differences: Scores, reach: float | None = None) -> Difference:
    """(seeds, examples), where every seed was scored on the same examples.

    With one seed this is the paired t test over examples, which says nothing of other seeds.
    `reach` is the largest possible difference, if the scores are bounded as accuracy is.
    """
    error, freedom = Components.of(differences).error(*differences.shape)
    contested = Contested.of(differences, reach) if reach else None
    if contested and error < 1e-12:  # then all the variance is that of examples not yet drawn
        freedom = contested.examples - 1
    if contested and has_few_contested(differences):
        freedom = min(freedom, FEW_CONTESTED)
    return Difference(float(differences.mean()), error, freedom, contested=contested)


def paired(differences: Scores, reach: float | None = None) -> Difference:
    """The test that fits the shape: (seeds,) is redrawn, and (seeds, examples) is crossed."""
    return redrawn(differences) if differences.ndim == 1 else crossed(differences, reach)


def is_testable(differences: Scores) -> bool:
    """Whether there is a spread to estimate, over seeds or over one seed's examples."""
    return bool(differences.shape[-1] > 1)


def failure_bound(failures: int, runs: int, alpha: float) -> float:
    """Clopper and Pearson's upper 1 − α bound on the share of runs that fail."""
    if failures >= runs:
        return 1.0
    return float(special.betaincinv(failures + 1, runs - failures, 1 - alpha))
