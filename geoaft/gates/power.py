"""How likely a gate is to be decided, if the differences measured so far are the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np
from scipy import special

from geoaft.gates.decisions import boundaries
from geoaft.gates.pooling import Noise
from geoaft.gates.statistics import Scores
from geoaft.protocol.feasibility import MIN_SEEDS
from geoaft.protocol.schema import MAX_SEEDS, Gate

WANTED_POWER = 0.8
_NORMAL_SEEDS = 4
"""The normal curve's share of winning seeds counts as this many, beside those that were seen."""


@dataclass(frozen=True)
class Power:
    at_registered_seeds: float
    seeds_needed: int | None
    """The fewest that reach the wanted power, or None if no allowed number does."""


@dataclass(frozen=True)
class Prospect:
    """A gate in a study that is yet to run."""

    gate: Gate
    noises: Sequence[Noise]
    """One for each comparator."""
    level: float

    @property
    def tests(self) -> list[tuple[Noise, float, int]]:
        """Each boundary, with 1 if the claim lies above it and −1 if below."""
        low, high = boundaries(self.gate.kind, self.gate.margin)
        sides = [(low, 1)] if high is None else [(low, 1), (high, -1)]
        return [(noise, *side) for noise in self.noises for side in sides]

    def passes(self, seeds: int, growth: float = 1) -> float:
        """A lower bound: every test must pass, and their misses are added."""
        return max(0.0, 1 - sum(_misses(*test, seeds, growth, self.level) for test in self.tests))

    def fails(self, seeds: int, growth: float = 1) -> float:
        """A lower bound: the chance of the likeliest reversed test."""
        level = self.level / len(self.tests)
        misses = (_misses(noise, at, -side, seeds, growth, level) for noise, at, side in self.tests)
        return max(0.0, 1 - min(misses))

    def power(self, seeds: int) -> Power:
        least = MIN_SEEDS["crossed" if self.noises[0].sets else "redrawn"]
        counts = [1] if seeds == 1 else range(least, MAX_SEEDS + 1)  # more would be another claim
        enough = (n for n in counts if self.passes(n) >= WANTED_POWER)
        return Power(self.passes(seeds), next(enough, None))


def _misses(
    noise: Noise, boundary: float, side: int, seeds: int, growth: float, level: float
) -> float:
    """The chance of not showing that the difference lies on this side of the boundary."""
    found, clearance = noise.at(seeds, growth), side * (noise.mean - boundary)
    freedom, shift = found.degrees_of_freedom, clearance / max(found.error_at(boundary), 1e-300)
    critical = special.stdtrit(freedom, 1 - level)
    misses = float(special.nctdtr(freedom, np.clip(shift, -1e3, 1e3), critical))
    if isnan(misses):  # far out in a tail
        misses = float(shift < critical)
    if noise.sets:
        return misses
    win = _share_that_win(side * (noise.by_seed - boundary))
    too_few_wins = int((special.bdtrc(np.arange(seeds), seeds, 0.5) > level).sum())
    return misses + float(special.bdtr(too_few_wins, seeds, win))


def _share_that_win(clearances: Scores) -> float:
    """For the sign test. Where a few runs decide the mean, the normal curve alone misleads."""
    mean, sd, seeds = clearances.mean(), clearances.std(ddof=1), len(clearances)
    normal = float(special.ndtr(mean / sd) if sd else mean > 0)
    if seeds <= _NORMAL_SEEDS:
        return normal
    return (int((clearances > 0).sum()) + _NORMAL_SEEDS * normal) / (seeds + _NORMAL_SEEDS)
