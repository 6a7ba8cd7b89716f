"""The test of a weighted mean over several test sets, as pure functions.

Test sets are independent samples. Seeds are not: one seed's luck may carry from one to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt

from geoaft.gates.statistics import (
    FEW_CONTESTED,
    Components,
    Contested,
    Difference,
    Scores,
    crossed_error,
    has_few_contested,
    paired,
)


@dataclass(frozen=True)
class Part:
    """The paired differences on one test set, as (seeds,) or (seeds, examples)."""

    scores: Scores
    reach: float | None = None
    """As in `crossed`."""
    is_jackknifed: bool = False
    """Whether these are pseudo-values, whose test is `Difference.cautious`."""
    regimes: int = 1
    """How many it stands for, which is its weight."""

    @classmethod
    def averaged(cls, parts: Sequence[Part]) -> Part:
        """Of regimes that share their test set, example by example."""
        regimes = sum(part.regimes for part in parts)
        scores = sum((part.regimes * part.scores for part in parts), 0 * parts[0].scores) / regimes
        is_bounded = all(part.reach for part in parts)
        return cls(
            scores,
            parts[0].reach if is_bounded else None,
            any(p.is_jackknifed for p in parts),
            regimes,
        )


def by_seed(parts: Sequence[Part]) -> Scores:
    """Each seed's mean over the regimes."""
    means = (replace(p, scores=p.scores.reshape(len(p.scores), -1).mean(1)) for p in parts)
    return Part.averaged([*means]).scores


@dataclass(frozen=True)
class SharedExamples:
    """What one test set adds to the noise of the mean."""

    weight: float
    examples: int
    components: Components
    contested: Contested | None


@dataclass(frozen=True)
class ContestedSets:
    """`Contested`, for a mean over test sets. Each set's own variance is widened."""

    sets: tuple[tuple[float, float, Contested], ...]
    """Each one's weight, standard error and contested examples."""
    mean: float
    reach: float

    def widen(self, error: float, boundary: float) -> float:
        """The way to the boundary is shared out as noise is: a small test set moves furthest."""
        variance, total = error**2, sum(w * w / each.examples for w, _, each in self.sets)
        for weight, own, each in self.sets:
            shift = (boundary - self.mean) * weight / each.examples / total
            variance += weight**2 * (each.widen(own, each.lead + shift) ** 2 - own**2)
        return sqrt(max(0.0, variance))

    def mirrored(self) -> ContestedSets:
        sets = tuple((weight, own, each.mirrored()) for weight, own, each in self.sets)
        return ContestedSets(sets, -self.mean, self.reach)


@dataclass(frozen=True)
class Noise:
    """A mean difference and the sources of its noise, from which a study of any size follows."""

    mean: float
    seed: float
    """The variance of a seed's effect on the mean."""
    sets: tuple[SharedExamples, ...]
    """Empty where each seed has only one difference."""
    by_seed: Scores
    is_cautious: bool

    @classmethod
    def of(cls, parts: Sequence[Part], sizes: Sequence[int | None] = ()) -> Noise:
        """`sizes` gives the test sets' sizes, where the parts are a pilot's, on validation."""
        sets, regimes, means = [], sum(part.regimes for part in parts), by_seed(parts)
        for part, size in zip(parts, sizes or [None] * len(parts), strict=True):
            if part.scores.ndim == 2:
                contested = Contested.of(part.scores, part.reach) if part.reach else None
                examples, components = part.scores.shape[1], Components.of(part.scores)
                found = SharedExamples(part.regimes / regimes, examples, components, contested)
                sets.append((found, size or examples))
        overlap = sum(s.weight**2 * s.components.residual / s.examples for s, _ in sets)
        seed = max(0.0, float(means.var(ddof=1)) - overlap) if len(means) > 1 else 0.0
        resized = tuple(replace(each, examples=size) for each, size in sets)
        return cls(float(means.mean()), seed, resized, means, any(p.is_jackknifed for p in parts))

    def at(self, seeds: int, growth: float = 1) -> Difference:
        """The t test of a study with these seeds, and `growth` times the examples."""
        sets = [(each, round(each.examples * growth)) for each in self.sets]
        scaled = [(each.components.scaled(each.weight), size) for each, size in sets]
        error, freedom = crossed_error(self.seed, scaled, seeds)
        found = Difference(self.mean, error, freedom)
        if self.is_cautious:
            overlap = sum(each.residual / size for each, size in scaled)
            found = found.cautious(seeds, (self.seed + overlap) / seeds)
        bounded = tuple(
            (s.weight, s.components.error(seeds, size)[0], replace(s.contested, examples=size))
            for s, size in sets
            if s.contested
        )
        if not bounded:
            return found
        if error < 1e-12:  # then all the variance is that of examples not yet drawn
            found = replace(found, degrees_of_freedom=min(size for _, size in sets) - 1)
        reach = max(each.reach for *_, each in bounded)
        if sum(weight for weight, *_ in bounded) < 1 - 1e-9:  # the rest may lie anywhere
            reach += abs(self.mean) + 1000 * error
        return replace(found, contested=ContestedSets(bounded, self.mean, reach))


def pooled(parts: Sequence[Part]) -> Difference:
    """The mean over regimes, with equal weights. Of one part of a mean, this is `paired`."""
    if all(part.scores.ndim == 1 for part in parts):
        return paired(by_seed(parts))
    found = Noise.of(parts).at(len(parts[0].scores))
    if any(p.reach and p.scores.ndim == 2 and has_few_contested(p.scores) for p in parts):
        return replace(found, degrees_of_freedom=min(found.degrees_of_freedom, FEW_CONTESTED))
    return found
