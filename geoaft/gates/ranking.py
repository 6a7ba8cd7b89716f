"""Each method's mean and interval in a regime, and the methods that could be the best."""

from collections.abc import Iterator, Mapping
from itertools import permutations
from math import sqrt

from scipy import special

from geoaft.gates.comparison import divergence, final_scores, reach_of
from geoaft.gates.statistics import Difference, Scores, is_testable, paired
from geoaft.measures import Metric
from geoaft.protocol.feasibility import MIN_SEEDS
from geoaft.protocol.lock import Row
from geoaft.protocol.plan import Plan
from geoaft.store.metrics import Store


def best_set(scores: Mapping[str, Scores], metric: Metric, alpha: float) -> set[str]:
    """The methods that no other beats at α/(k − 1). The best is among them with chance 1 − α."""
    means = {name: metric.sign * each.mean() for name, each in scores.items()}
    kept, reach = set(scores), reach_of(metric, *scores.values())
    for rival, name in permutations(sorted(scores, key=lambda name: -means[name]), 2):
        if name in kept and means[rival] > means[name] and is_testable(scores[name]):
            lead = _estimate(metric.sign * (scores[rival] - scores[name]), reach)
            if lead.p_above(0) <= alpha / (len(scores) - 1):
                kept.remove(name)
    return kept


def mean_interval(scores: Scores, metric: Metric, alpha: float) -> tuple[float, float]:
    """A two-sided 1 − α interval for one method's mean.

    For a share such as accuracy it is Wilson's, on as many independent examples as would give the
    same standard error. That stays within 0 and 1, and has a width even if every answer is right.
    """
    found = _estimate(scores)
    if scores.ndim == 1 or not reach_of(metric, scores):
        return found.interval(alpha / 2)
    share, error = found.mean, found.standard_error
    size, freedom = scores.shape[1], scores.shape[1] - 1.0
    if error > 1e-12:
        size, freedom = share * (1 - share) / error**2, found.degrees_of_freedom
    pull = float(special.stdtrit(freedom, 1 - alpha / 2)) ** 2 / size
    centre, half = share + pull / 2, sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, (centre - half) / (1 + pull)), min(1.0, (centre + half) / (1 + pull))


def _estimate(scores: Scores, reach: float | None = None) -> Difference:
    """Cautious, as levels this small need. With 2 to 4 seeds, all the noise counts as theirs."""
    found, seeds = paired(scores, reach), len(scores)
    if scores.ndim == 1 or seeds == 1:
        return found
    if seeds < MIN_SEEDS["crossed"]:
        return found.cautious(seeds, found.standard_error**2)
    return found.cautious(seeds, float(scores.mean(1).var(ddof=1)) / seeds)


def ranking(plan: Plan, store: Store) -> Iterator[Row]:
    """By each regime's main metric, best first. A missing or diverged cell is in no test."""
    alpha = plan.protocol.statistics.alpha
    for name, regime in plan.regimes.items():
        metric, scores = regime.metrics[regime.main_metric], {}
        for method in regime.parameters:
            found = final_scores(plan, store, name, method, regime.main_metric)
            if found is not None:
                is_redrawn = regime.design == "redrawn"
                scores[method] = found.reshape(len(found), -1).mean(1) if is_redrawn else found
        sound = {m: each for m, each in scores.items() if not divergence(plan, store, name, m)}
        kept = best_set(sound, metric, alpha)
        # Rounded, so that round-off in a sum cannot order two equal means.
        for method in sorted(scores, key=lambda m: (-metric.sign * scores[m].mean().round(12), m)):
            each = scores[method]
            lower, upper = mean_interval(each, metric, alpha) if is_testable(each) else (None, None)
            row = {"regime": name, "method": method, "mean": float(each.mean())}
            is_kept = method in kept if method in sound else None
            yield row | {"lower": lower, "upper": upper, "in_best_set": is_kept}
        yield from ({"regime": name, "method": m} for m in regime.parameters if m not in scores)
