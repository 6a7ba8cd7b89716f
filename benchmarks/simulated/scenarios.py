"""Ways to draw paired differences with a given mean."""

from collections.abc import Callable
from dataclasses import dataclass

ALPHA, MARGIN = 0.05, 0.02
BOUNDARY = {"superiority": MARGIN, "non_inferiority": -MARGIN, "equivalence": MARGIN}


@dataclass(frozen=True)
class Scenario:
    design: str
    noise: str
    seeds: int
    draw: Callable
    """(generator, seeds, true mean) → paired differences."""
    reach: float | None = None
    """1 for accuracy."""
    about_the_mean: bool = False
    """Gates claim nothing of a mean that rare runs decide. These rows show why."""


def normal(rng, seeds, mean):
    return rng.normal(mean, 0.01, seeds)


def heavy_tails(rng, seeds, mean):
    return mean + 0.005 * rng.standard_t(3, seeds)


def skewed(rng, seeds, mean):
    return mean + 0.01 * (1 - rng.exponential(size=seeds))


def rare_failures(rng, seeds, mean):
    return rng.normal(mean, 0.002, seeds) + 0.2 * (0.05 - (rng.random(seeds) < 0.05))


def rare_failures_about_the_median(rng, seeds, median):
    failed = rng.random(seeds) < 0.05
    # With 5% of runs far below, the median is the 0.45/0.95 quantile of the others.
    return rng.normal(median + 0.002 * 0.06601, 0.002, seeds) - 0.2 * failed


def effects(seed_sd, example_sd, residual_sd, examples=200):
    def draw(rng, seeds, mean):
        by_seed, by_example = (
            rng.normal(0, seed_sd, (seeds, 1)),
            rng.normal(0, example_sd, examples),
        )
        return mean + by_seed + by_example + rng.normal(0, residual_sd, (seeds, examples))

    return draw


def right_or_wrong(contested, examples=540):
    """Accuracy. The methods can differ only on contested examples, each with its own leaning."""

    def draw(rng, seeds, mean):
        share = 0.5 + mean / contested / 2
        leaning = rng.beta(2 * share, 2 * (1 - share), examples)
        ours, theirs = (rng.random((seeds, examples)) < p for p in (leaning, 1 - leaning))
        return (ours.astype(float) - theirs) * (rng.random(examples) < contested)

    return draw


def crossed_failures(rng, seeds, typical):
    return effects(0, 0.05, 0.05)(rng, seeds, typical) - 0.2 * (rng.random((seeds, 1)) < 0.05)


SCENARIOS = [
    *(Scenario("redrawn", "normal", seeds, normal) for seeds in (5, 10, 20)),
    Scenario("redrawn", "heavy tails", 20, heavy_tails),
    Scenario(
        "redrawn", "5% of runs fail; median on the margin", 20, rare_failures_about_the_median
    ),
    *(
        Scenario("crossed", "seeds and examples vary", n, effects(0.005, 0.05, 0.05))
        for n in (5, 20)
    ),
    Scenario("crossed", "only examples vary", 5, effects(0, 0.08, 0.05)),
    Scenario("crossed", "only seeds vary", 5, effects(0.01, 0, 0.05)),
    *(
        Scenario("crossed", f"accuracy, {share:.0%} contested", n, right_or_wrong(share), reach=1)
        for share in (0.2, 0.03)
        for n in (5, 10)
    ),
    Scenario("crossed", "5% of seeds fail; a typical one on the margin", 10, crossed_failures),
    Scenario("redrawn", "skewed", 20, skewed, about_the_mean=True),
    Scenario("redrawn", "5% of runs fail", 20, rare_failures, about_the_mean=True),
]


ONE_SEED = [
    Scenario("one seed", "normal", 1, effects(0, 0.05, 0.05)),
    Scenario("one seed", "normal, 20 examples", 1, effects(0, 0.05, 0.05, 20)),
    *(
        Scenario("one seed", f"accuracy, {share:.0%} contested", 1, right_or_wrong(share), reach=1)
        for share in (0.2, 0.03)
    ),
]


def correlated(draw, correlation, spread=1.0):
    """Two regimes that share some of their noise. The first has `spread` times the other's."""

    def both(rng, seeds, mean):
        shared, *own = (draw(rng, seeds, 0.0) for _ in range(3))
        ours, theirs = (correlation**0.5 * shared + (1 - correlation) ** 0.5 * x for x in own)
        return 0.05 + mean + spread * ours, 0.05 + theirs

    return both


def right_or_wrong_in_both(share, examples=540):
    """Accuracy. An example is contested in both regimes or in neither, and leans the same way."""

    def draw(rng, seeds, mean):
        contested, shift = rng.random(examples) < share, mean / share / 2
        leaning = rng.uniform(0.2, 0.8 - shift, examples)
        leanings = (leaning + shift, leaning)
        draws = (rng.random((2, seeds, examples)) for _ in leanings)
        return [
            ((ours < p).astype(float) - (theirs < 1 - p)) * contested
            for p, (ours, theirs) in zip(leanings, draws, strict=True)
        ]

    return draw


VARYING = effects(0.005, 0.05, 0.05)
CONTRASTS = [
    *(Scenario("redrawn", "normal, correlation 0.8", n, correlated(normal, 0.8)) for n in (5, 20)),
    Scenario("redrawn", "heavy tails, independent", 20, correlated(heavy_tails, 0)),
    Scenario("crossed", "correlation 0.8", 5, correlated(VARYING, 0.8)),
    Scenario("crossed", "correlation 0.5, one regime 3× as noisy", 5, correlated(VARYING, 0.5, 3)),
    *(
        Scenario(
            "crossed", f"accuracy, the same {p:.0%} contested", 5, right_or_wrong_in_both(p), 1
        )
        for p in (0.2, 0.03)
    ),
]


ROWS = [
    Scenario("redrawn", "normal", 10, normal),
    Scenario("crossed", "seeds and examples vary", 5, VARYING),
    *(
        Scenario("crossed", f"accuracy, {p:.0%} contested", 5, right_or_wrong(p), reach=1)
        for p in (0.2, 0.03)
    ),
]
