"""What limits an inconclusive gate, and how large a new study would have to be to decide it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from scipy import special

from geoaft.gates.pooling import Noise
from geoaft.gates.power import WANTED_POWER, Prospect
from geoaft.protocol.schema import MAX_SEEDS

_SEEDS = (6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 150, 200, 300, 500, MAX_SEEDS)
GROWTHS = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100)
"""The multiples of today's test examples that are tried."""
_ENDLESS = 10**6


@dataclass(frozen=True)
class Advice:
    limited_by: str
    """`seeds` or `examples`: the one of which an endless supply would narrow the interval more."""
    needed_for: str
    """The verdict that the estimates point to: `passed` or `failed`."""
    seeds_needed: int | None = None
    """None if no size that was tried is enough."""
    examples_needed: int | None = None
    """None also where the test is over seeds alone."""


def advise(prospect: Prospect, seeds: int, examples: int | None) -> Advice:
    """The least growth, as a sum of the two factors, that gives the wanted power."""
    noise, clearance = min(
        ((noise, side * (noise.mean - boundary)) for noise, boundary, side in prospect.tests),
        key=lambda test: test[1] / max(_width(test[0], seeds, 1, prospect.level), 1e-300),
    )
    verdict, chance = ("passed", prospect.passes) if clearance > 0 else ("failed", prospect.fails)
    # One seed shows nothing of how seeds vary, and its claim is about that model alone.
    counts = [seeds, *(count for count in _SEEDS if count > seeds > 1)]
    sizes = _enough(chance, counts, GROWTHS if examples else GROWTHS[:1])
    limit = _limit(noise, seeds, prospect.level)
    if not (best := min(sizes, key=lambda size: size[0] / seeds + size[1], default=None)):
        return Advice(limit, verdict)
    return Advice(limit, verdict, best[0], examples and round(examples * best[1]))


def _limit(noise: Noise, seeds: int, level: float) -> str:
    if seeds == 1 or not noise.sets:
        return "examples" if noise.sets else "seeds"
    by_seeds, by_examples = _width(noise, _ENDLESS, 1, level), _width(noise, seeds, _ENDLESS, level)
    return "seeds" if by_seeds < by_examples else "examples"


def _width(noise: Noise, seeds: int, growth: float, level: float) -> float:
    found = noise.at(seeds, growth)
    return float(special.stdtrit(found.degrees_of_freedom, 1 - level)) * found.standard_error


def _enough(
    chance: Callable[[int, float], float], counts: Sequence[int], growths: Sequence[float]
) -> Iterator[tuple[int, float]]:
    """The sizes along the edge of those that suffice: more seeds need no more examples."""
    left = list(growths)
    for seeds in counts:
        while left and chance(seeds, left[-1]) >= WANTED_POWER:
            yield seeds, left.pop()
