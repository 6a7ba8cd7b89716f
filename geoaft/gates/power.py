"""How likely a gate is to pass, if a pilot's differences are the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from geoaft.gates.decisions import boundaries
from geoaft.gates.statistics import Components, Contested, Scores
from geoaft.protocol.feasibility import MIN_SEEDS
from geoaft.protocol.schema import MAX_SEEDS, Gate

WANTED_POWER = 0.8


@dataclass(frozen=True)
class Power:
    at_registered_seeds: float
    seeds_needed: int | None
    """The fewest that reach the wanted power, or None if no allowed number does."""


def gate_power(
    gate: Gate,
    differences: Sequence[Scores],
    seeds: int,
    examples: int | None,
    level: float,
    reach: float | None = None,
) -> Power:
    """A lower bound under normal differences: every test must pass, and their misses are added.

    `differences` holds (seeds,) or (seeds, examples) for each comparator. `examples` is the size
    of the shared test set, or None where seeds redraw the data. `reach` is as in `crossed`.
    """
    counts = np.arange(MIN_SEEDS["crossed" if examples else "redrawn"], MAX_SEEDS + 1.0)
    counts = np.union1d(counts, [seeds])
    low, high = boundaries(gate.kind, gate.margin)
    misses = np.zeros(len(counts))
    for each in differences:
        sides = [(each, low)] if high is None else [(each, low), (-each, -high)]
        for side, boundary in sides:
            if examples:
                misses += _crossed_misses(side, boundary, counts, examples, level, reach)
            else:
                misses += _redrawn_misses(side - boundary, counts, level)
    power = np.clip(1 - misses, 0, 1)
    enough = counts[power >= WANTED_POWER]
    return Power(float(power[counts == seeds][0]), int(enough[0]) if len(enough) else None)


def _t_misses(mean: float, error: Scores, freedom: Scores, level: float) -> Scores:
    shift = np.clip(mean / np.maximum(error, 1e-300), -1e3, 1e3) if mean else 0 * error
    return np.asarray(1 - stats.nct.sf(stats.t.isf(level, freedom), freedom, shift))


def _redrawn_misses(clearance: Scores, counts: Scores, level: float) -> Scores:
    mean, sd = float(clearance.mean()), float(clearance.std(ddof=1))
    win = stats.norm.cdf(mean / sd) if sd else float(mean > 0)
    too_few_wins = stats.binom.isf(level, counts, 0.5)
    sign_misses = np.asarray(stats.binom.cdf(too_few_wins, counts, win), float)
    return np.asarray(_t_misses(mean, sd / np.sqrt(counts), counts - 1, level) + sign_misses)


def _crossed_misses(
    differences: Scores,
    boundary: float,
    counts: Scores,
    examples: int,
    level: float,
    reach: float | None,
) -> Scores:
    components = Components.of(differences)
    error, freedom = np.array([components.error(int(n), examples) for n in counts]).T
    if reach:
        contested = replace(Contested.of(differences, reach), examples=examples)
        error = np.array([contested.widen(each, boundary) for each in error])
    return _t_misses(float(differences.mean()) - boundary, error, freedom, level)
