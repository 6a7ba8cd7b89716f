"""Gates over several regimes, and the interval for other data sets."""

import numpy as np

from benchmarks.simulated.gates import shares
from benchmarks.simulated.scenarios import (
    ALPHA,
    MARGIN,
    VARYING,
    Scenario,
    effects,
    normal,
    right_or_wrong,
)
from geoaft.gates.comparison import SEEDS_AND_EXAMPLES, Comparison, pool
from geoaft.gates.other_data import on_other_data
from geoaft.gates.pooling import Part
from geoaft.gates.statistics import paired


def apart(*draws, common=0.0, between=0.0, gap=0.008):
    """A test set for each regime, as (digest, differences).

    The regimes' own means lie evenly within `gap` of the mean, or are drawn with SD `between`.
    `common` is the SD of a seed's luck that all of them share.
    """

    def draw(rng, seeds, mean):
        own = rng.normal(0, between, len(draws)) if between else np.linspace(-gap, gap, len(draws))
        luck = rng.normal(0, common, seeds)
        found = (each(rng, seeds, mean + x) for each, x in zip(draws, own, strict=True))
        return [(str(number), (each.T + luck).T) for number, each in enumerate(found)]

    return draw


def sharing(regimes, others=0):
    """Regimes with the same effects of examples on one test set, beside others with their own."""

    def draw(rng, seeds, mean):
        by_example = rng.normal(0, 0.08, 200)
        same = [effects(0.003, 0, 0.05)(rng, seeds, mean) + by_example for _ in range(regimes)]
        own = [(str(number), VARYING(rng, seeds, mean)) for number in range(others)]
        return [("same", each) for each in same] + own

    return draw


def sharing_accuracy(share):
    """Two regimes, in which the same examples are contested and lean the same way."""

    def draw(rng, seeds, mean):
        return [("same", each) for each in np.split(right_or_wrong(share)(rng, 2 * seeds, mean), 2)]

    return draw


_UNEQUAL = [effects(0.005, 0.05, 0.05, size) for size in (50, 200, 800)]
_ACCURACIES = [right_or_wrong(0.2, 300), right_or_wrong(0.1), right_or_wrong(0.2, 1000)]
_SCARCE = [right_or_wrong(0.03, 200), right_or_wrong(0.03, 1000)]
POOLED = [
    Scenario("crossed", "3 test sets of unequal size", 5, apart(*_UNEQUAL)),
    Scenario("crossed", "3 test sets; seeds share their luck", 5, apart(*_UNEQUAL, common=0.005)),
    Scenario("crossed", "3 regimes on one test set", 5, sharing(3)),
    Scenario("crossed", "2 regimes on one test set, and 1 apart", 5, sharing(2, 1)),
    Scenario("crossed", "accuracy on 3 test sets", 5, apart(*_ACCURACIES), 1),
    Scenario("crossed", "accuracy on 2 test sets, 3% contested", 5, apart(*_SCARCE, gap=0), 1),
    Scenario("crossed", "accuracy, 2 regimes on one test set", 5, sharing_accuracy(0.2), 1),
    Scenario("one seed", "accuracy on 3 test sets", 1, apart(*_ACCURACIES), 1),
    Scenario("one seed", "accuracy on 2 test sets, 3% contested", 1, apart(*_SCARCE, gap=0), 1),
    Scenario("one seed", "accuracy, 2 regimes on one test set", 1, sharing_accuracy(0.2), 1),
    Scenario("redrawn", "3 regimes; seeds share their luck", 10, apart(*[normal] * 3, common=0.01)),
    Scenario("both", "1 crossed regime and 1 redrawn", 5, apart(VARYING, normal)),
]
OTHER_DATA = [
    *(
        Scenario("crossed", f"{len(sets)} data sets, SD {sd}", 5, apart(*sets, between=sd, gap=0))
        for sets in (_UNEQUAL[:2], [*_UNEQUAL, VARYING])
        for sd in (0.005, 0.03)
    ),
    Scenario(
        "crossed",
        "4 data sets, SD 0.005; seeds share their luck",
        5,
        apart(*_UNEQUAL, VARYING, between=0.005, common=0.01),
    ),
]


def _pooled(scenario, runs, seed):
    rng = np.random.default_rng(seed)
    for _ in range(runs):
        drawn = dict(enumerate(scenario.draw(rng, scenario.seeds, MARGIN)))
        found = {
            str(n): Comparison(
                difference=paired(scores, scenario.reach),
                parts=(Part(scores, scenario.reach),),
                tested_over=SEEDS_AND_EXAMPLES,
            )
            for n, (_, scores) in drawn.items()
        }
        yield pool(found, {str(n): digest for n, (digest, _) in drawn.items()})


def pooled_errors(scenario, runs, seed=0):
    """False passes and false fails, where the mean over the regimes is exactly the margin."""
    return shares("superiority", (each.difference for each in _pooled(scenario, runs, seed)))


def other_data_errors(scenario, runs, seed=0):
    """How often the interval lies above, and below, the mean that the data sets were drawn from."""
    found = (on_other_data(each.data_sets, ALPHA) for each in _pooled(scenario, runs, seed))
    lower, upper = np.array([each.interval(ALPHA) for each in found]).T
    return (lower > MARGIN).mean(), (upper < MARGIN).mean()
