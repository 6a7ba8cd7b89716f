"""How often verdicts err where the truth is known, through the real gate code.

    python -m benchmarks.error_rates [--runs 20000] [--only TABLE]

The test suite runs the same scenarios with fewer runs.
"""

import argparse
import gc
import sys

from benchmarks.common import print_header, print_row
from benchmarks.simulated.advice import ADVISED, delivered
from benchmarks.simulated.gates import (
    added_seeds_errors,
    ceiling,
    contrast_errors,
    gate_errors,
    row_errors,
    study_errors,
)
from benchmarks.simulated.metrics import AGGREGATED, STRICT, aggregated_errors
from benchmarks.simulated.pooled import OTHER_DATA, POOLED, other_data_errors, pooled_errors
from benchmarks.simulated.ranking import RANKINGS, ranking_errors
from benchmarks.simulated.scenarios import BOUNDARY, CONTRASTS, ONE_SEED, ROWS, SCENARIOS


def print_kinds(scenarios, runs):
    """Print a table, and return the rates that are promised to stay within alpha."""
    promised = []
    print_header("Design", "Differences", "Seeds", "Superiority", "Non-inferiority", "Equivalence")
    for number, scenario in enumerate(scenarios):
        rates = [gate_errors(scenario, kind, runs, [number, n]) for n, kind in enumerate(BOUNDARY)]
        noise = scenario.noise + "; the mean on the margin" * scenario.about_the_mean
        print_row(scenario.design, noise, scenario.seeds, *map(_percent, rates))
        promised += [rate for pair in rates for rate in pair] * (not scenario.about_the_mean)
    return promised


def print_scenarios(scenarios, errors, runs, *columns):
    """The same, for a function that gives each scenario's rates."""
    promised = []
    print_header("Design", "Differences", "Seeds", *columns)
    for number, scenario in enumerate(scenarios):
        rates = errors(scenario, runs, number)
        shown = [_percent(rates)] if len(columns) == 1 else [_percent([rate]) for rate in rates]
        print_row(scenario.design, scenario.noise, scenario.seeds, *shown)
        promised += list(rates)
    return promised


def print_gates(runs):
    promised = print_kinds(SCENARIOS, runs)
    across = study_errors(runs)
    standing, exploratory = added_seeds_errors(runs)
    print_header("Any false pass", "Any false fail", "Adding seeds: passed", "Exploratory")
    print_row(*(f"{100 * rate:.1f}" for rate in (*across, standing, exploratory)))
    print_header("Design", "Differences", "Seeds", "Any false cell in a row of four")
    for number, scenario in enumerate(ROWS):
        promised.append(row_errors(scenario, runs, number))
        print_row(scenario.design, scenario.noise, scenario.seeds, _percent(promised[-1:]))
    return [*promised, *across, standing]


def print_aggregated(runs):
    promised = []
    print_header("Metric", "Seeds", "Superiority", f"At a level of {STRICT:.0%}")
    for number, metric in enumerate(AGGREGATED):
        rates, strict = aggregated_errors(metric, runs, number)
        print_row(metric, 5, _percent(rates), _percent([strict]))
        promised += rates
    return promised


def print_advice(runs):
    print_scenarios(ADVISED, delivered, runs, "Decided as advised", "Said to be limited by seeds")
    return []  # these are no error rates


TABLES = {
    "gates": print_gates,
    "contrasts": lambda runs: print_scenarios(CONTRASTS, contrast_errors, runs, "Regime contrast"),
    "metrics": print_aggregated,
    "one-seed": lambda runs: print_kinds(ONE_SEED, runs),
    "pooled": lambda runs: print_scenarios(POOLED, pooled_errors, runs, "Superiority"),
    "other-data": lambda runs: print_scenarios(
        OTHER_DATA, other_data_errors, runs, "Above / below"
    ),
    "ranking": lambda runs: print_scenarios(
        RANKINGS, ranking_errors, runs, "The best is dropped", "The interval misses"
    ),
    "advice": print_advice,
}


def _percent(rates):
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--only", choices=TABLES)
    arguments = parser.parse_args()
    runs = arguments.runs
    gc.freeze()  # statsmodels collects garbage on every Holm correction
    print(
        f"{runs:,} runs each; false passes / false fails, in percent; ceiling {ceiling(runs):.2%}"
    )
    promised = [
        rate
        for name in ([arguments.only] if arguments.only else TABLES)
        for rate in TABLES[name](runs)
    ]
    sys.exit(0 if max(promised, default=0) <= ceiling(runs) else "an error rate is above alpha")


if __name__ == "__main__":
    main()
