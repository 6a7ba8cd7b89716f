"""How often the best method is left out of the best set, and a mean out of its interval."""

import numpy as np

from benchmarks.simulated.scenarios import ALPHA, VARYING, Scenario, effects, normal
from geoaft.gates.ranking import best_set, mean_interval
from geoaft.measures import Metric

METHODS, MEAN = 8, 0.9


def independent(draw):
    return lambda rng, seeds, mean: [draw(rng, seeds, mean) for _ in range(METHODS)]


def accuracies(rng, seeds, mean, examples=300):
    """Hard examples are hard for every method, and each method has its own weak ones."""
    shared = rng.beta(mean, 1 - mean, examples).clip(1e-9, 1 - 1e-9)
    own = rng.beta(4 * shared, 4 * (1 - shared), (METHODS, 1, examples))
    return 1.0 * (rng.random((METHODS, seeds, examples)) < own)


RANKINGS = [
    *(Scenario("crossed", "seeds and examples vary", n, independent(VARYING)) for n in (3, 5)),
    Scenario("crossed", "mostly seeds vary", 5, independent(effects(0.018, 0.05, 0.05))),
    Scenario("crossed", "only seeds vary", 5, independent(effects(0.01, 0, 0.05))),
    Scenario("crossed", "accuracy", 5, accuracies, 1),
    Scenario("one seed", "accuracy", 1, accuracies, 1),
    Scenario("redrawn", "normal", 10, independent(normal)),
]


def ranking_errors(scenario, runs, seed=0):
    """The worst case: all the methods are as good as the best, so each may stand for it."""
    rng, errors = np.random.default_rng(seed), []
    metric = Metric(higher_is_better=True, fraction=bool(scenario.reach))
    for _ in range(runs):
        scores = {str(n): each for n, each in enumerate(scenario.draw(rng, scenario.seeds, MEAN))}
        lower, upper = mean_interval(scores["0"], metric, ALPHA)
        dropped = 1 - len(best_set(scores, metric, ALPHA)) / METHODS
        errors.append((dropped, not lower <= MEAN <= upper))
    return np.mean(errors, 0)
