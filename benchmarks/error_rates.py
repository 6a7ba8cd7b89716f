"""How often gates err when the truth lies exactly on the margin, through the real gate code.

    python -m benchmarks.error_rates [--runs 20000] [--only gates|contrasts|metrics]

The test suite runs the same scenarios with fewer runs.
"""

import argparse
import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.common import print_header, print_row
from geoaft.gates import amendments, map_rule
from geoaft.gates.comparison import Comparison, contrast
from geoaft.gates.decisions import Claim, decide
from geoaft.gates.statistics import paired
from geoaft.metrics.jackknife import Truth
from geoaft.protocol.lock import Judged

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


_VARYING = effects(0.005, 0.05, 0.05)
CONTRASTS = [
    *(Scenario("redrawn", "normal, correlation 0.8", n, correlated(normal, 0.8)) for n in (5, 20)),
    Scenario("redrawn", "heavy tails, independent", 20, correlated(heavy_tails, 0)),
    Scenario("crossed", "correlation 0.8", 5, correlated(_VARYING, 0.8)),
    Scenario("crossed", "correlation 0.5, one regime 3× as noisy", 5, correlated(_VARYING, 0.5, 3)),
    *(
        Scenario(
            "crossed", f"accuracy, the same {p:.0%} contested", 5, right_or_wrong_in_both(p), 1
        )
        for p in (0.2, 0.03)
    ),
]


def verdicts(claims):
    return [each.verdict for each in decide([(c.p_value(), c.p_reversed()) for c in claims], ALPHA)]


def gate_errors(scenario, kind, runs, seed=0):
    """The shares of runs that pass, and that fail. On the boundary, either is an error."""
    rng = np.random.default_rng(seed)
    draws = (scenario.draw(rng, scenario.seeds, BOUNDARY[kind]) for _ in range(runs))
    return _shares(kind, (paired(each, scenario.reach) for each in draws))


def contrast_errors(scenario, runs, seed=0):
    """As `gate_errors`, where one regime's advantage exceeds the other's by exactly the margin."""
    rng = np.random.default_rng(seed)
    draws = (scenario.draw(rng, scenario.seeds, MARGIN) for _ in range(runs))
    sides = ([Comparison(scores=each, reach=scenario.reach) for each in both] for both in draws)
    found = (contrast({"a": a, "b": b}) for a, b in sides)
    return _shares("regime_contrast", (each.difference for each in found))


def _shares(kind, differences, margin=MARGIN):
    found = np.array([verdicts([Claim(kind, margin, [each])])[0] for each in differences])
    return (found == "passed").mean(), (found == "failed").mean()


def study_errors(runs, seed=0):
    """The shares of studies with a false pass, and with a false fail.

    A study has six gates on their boundaries, one of each kind and design, and two that are plainly
    true. Each gate also has a second comparator, against which its claim plainly holds.
    """
    rng, errors = np.random.default_rng(seed), []
    designs = ((normal, 20), (effects(0.002, 0.05, 0.05), 10))
    for _ in range(runs):
        claims = [
            Claim(kind, MARGIN, [paired(draw(rng, seeds, mean)) for mean in (boundary, clear)])
            for (kind, boundary), clear in zip(BOUNDARY.items(), (0.2, 0.2, 0), strict=True)
            for draw, seeds in designs
        ]
        true = [Claim("superiority", MARGIN, [paired(draw(rng, n, 0.2))]) for draw, n in designs]
        gates = verdicts(claims + true)[: len(claims)]
        errors.append(("passed" in gates, "failed" in gates))
    return np.mean(errors, 0)


ROWS = [
    Scenario("redrawn", "normal", 10, normal),
    Scenario("crossed", "seeds and examples vary", 5, _VARYING),
    *(
        Scenario("crossed", f"accuracy, {p:.0%} contested", 5, right_or_wrong(p), reach=1)
        for p in (0.2, 0.03)
    ),
]


def row_errors(scenario, runs, seed=0):
    """The share of map rows with any false verdict, where all four leads lie on a margin."""
    rng, leads, errors = np.random.default_rng(seed), (MARGIN, MARGIN, -MARGIN, -MARGIN), 0
    true = [{map_rule.NO_WORSE if x > 0 else map_rule.NO_BETTER, "inconclusive"} for x in leads]
    for _ in range(runs):
        cells = [paired(scenario.draw(rng, scenario.seeds, x), scenario.reach) for x in leads]
        found = map_rule.read_row(cells, MARGIN, ALPHA)
        errors += any(cell.verdict not in right for cell, right in zip(found, true, strict=True))
    return errors / runs


def added_seeds_errors(runs, seed=0):
    """A user adds five seeds until a false claim passes, up to 50.

    Returns the shares of such studies that pass by their verdict, and by their exploratory one.
    """
    rng, passes, draw = np.random.default_rng(seed), [], effects(0.01, 0, 0.05)
    claims = replace(amendments.GATES, terms=lambda seeds, _: amendments.Terms(seeds, {}))
    for _ in range(runs):
        scores, rounds, counts = draw(rng, 50, MARGIN), [], range(5, 55, 5)
        for number, seeds in enumerate(counts):
            (verdict,) = verdicts([Claim("superiority", MARGIN, [paired(scores[:seeds])])])
            rows = {
                "gates": [{"gate": "g", "regime": "r", "verdict": verdict}],
                "map": [],
                "kinds": [],
            }
            rounds.append(Judged(revision=number, scores_sha256="", cells=(), **rows))
            if verdict == "passed":
                break
        (row,) = amendments.standing_rows(claims, counts[: len(rounds)], rounds)
        passes.append((row["verdict"] == "passed", verdict == "passed"))
    return np.mean(passes, 0)


AGGREGATED = ("spearman", "macro_f1", "mcc")


def aggregated_errors(metric, runs, seed=0, seeds=5, examples=300):
    """As `gate_errors`, through the jackknife. Two methods are equally good, and the margin is 0.

    Each has its own error on each example, its own luck with each seed, and noise.
    """
    rng, found = np.random.default_rng(seed), []
    for _ in range(runs):
        if metric == "spearman":
            signal = targets = rng.normal(size=(examples, 1))
        else:
            targets = rng.choice(4, examples, p=[0.5, 0.25, 0.15, 0.1])
            signal = 2 * np.eye(4)[targets]
        truth, sides = Truth(targets.ravel().astype(float), np.arange(examples)), []
        for _ in range(2):
            luck = np.exp(rng.normal(0, 0.1, (seeds, 1, 1)))
            errors = rng.normal(0, 0.7, signal.shape) + rng.normal(0, 0.5, (seeds, *signal.shape))
            outputs = signal + luck * errors
            predictions = outputs[..., 0] if metric == "spearman" else outputs.argmax(-1)
            sides.append(np.array([truth.pseudo_values(metric, 1.0 * p) for p in predictions]))
        found.append(paired(sides[0] - sides[1]))
    return _shares("superiority", found, margin=0)


def ceiling(runs):
    """Alpha, plus three standard errors of the simulation."""
    return ALPHA + 3 * (ALPHA * (1 - ALPHA) / runs) ** 0.5


def print_gates(runs):
    """Print the tables, and return the rates that are promised to stay within alpha."""
    promised = []
    print_header("Design", "Differences", "Seeds", "Superiority", "Non-inferiority", "Equivalence")
    for number, scenario in enumerate(SCENARIOS):
        rates = [gate_errors(scenario, kind, runs, [number, n]) for n, kind in enumerate(BOUNDARY)]
        noise = scenario.noise + "; the mean on the margin" * scenario.about_the_mean
        print_row(scenario.design, noise, scenario.seeds, *map(_percent, rates))
        promised += [rate for pair in rates for rate in pair] * (not scenario.about_the_mean)
    across = study_errors(runs)
    standing, exploratory = added_seeds_errors(runs)
    print_header("Any false pass", "Any false fail", "Adding seeds: passed", "Exploratory")
    print_row(*(f"{100 * rate:.1f}" for rate in (*across, standing, exploratory)))
    print_header("Design", "Differences", "Seeds", "Any false cell in a row of four")
    for number, scenario in enumerate(ROWS):
        promised.append(row_errors(scenario, runs, number))
        print_row(scenario.design, scenario.noise, scenario.seeds, _percent(promised[-1:]))
    return [*promised, *across, standing]


def print_contrasts(runs):
    promised = []
    print_header("Design", "The two regimes' differences", "Seeds", "Regime contrast")
    for number, scenario in enumerate(CONTRASTS):
        rates = contrast_errors(scenario, runs, number)
        print_row(scenario.design, scenario.noise, scenario.seeds, _percent(rates))
        promised += rates
    return promised


def print_aggregated(runs):
    promised = []
    print_header("Metric", "Seeds", "Superiority")
    for number, metric in enumerate(AGGREGATED):
        rates = aggregated_errors(metric, runs, number)
        print_row(metric, 5, _percent(rates))
        promised += rates
    return promised


def _percent(rates):
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    tables = {"gates": print_gates, "contrasts": print_contrasts, "metrics": print_aggregated}
    parser.add_argument("--only", choices=tables)
    arguments = parser.parse_args()
    runs = arguments.runs
    gc.freeze()  # statsmodels collects garbage on every Holm correction
    print(
        f"{runs:,} runs each; false passes / false fails, in percent; ceiling {ceiling(runs):.2%}"
    )
    promised = [
        rate
        for name in ([arguments.only] if arguments.only else tables)
        for rate in tables[name](runs)
    ]
    sys.exit(0 if max(promised) <= ceiling(runs) else "an error rate is above alpha")


if __name__ == "__main__":
    main()
