"""Whether a new study of the advised size decides a gate as often as the advice says."""

import numpy as np

from benchmarks.simulated.gates import verdicts
from benchmarks.simulated.scenarios import ALPHA, MARGIN, Scenario, effects, normal, right_or_wrong
from geoaft.gates.advice import advise
from geoaft.gates.decisions import Claim
from geoaft.gates.pooling import Noise, Part
from geoaft.gates.power import Prospect
from geoaft.gates.statistics import paired
from geoaft.protocol.schema import Gate

GATE = Gate(kind="superiority", regime="r", method="a", comparators=("b",), margin=MARGIN)
EXAMPLES = 200
_MOST_SCORES = 100_000
"""Larger new studies are not simulated, which would take long."""

# Here `draw` takes the number of examples, and gives the draw for a test set of that size.
ADVISED = [
    Scenario("crossed", "mostly seeds vary", 5, lambda n: effects(0.02, 0.02, 0.05, n)),
    Scenario("crossed", "mostly examples vary", 5, lambda n: effects(0.002, 0.12, 0.05, n)),
    Scenario("crossed", "both vary", 5, lambda n: effects(0.012, 0.08, 0.05, n)),
    Scenario("crossed", "accuracy, 10% contested", 5, lambda n: right_or_wrong(0.1, n), 1),
    Scenario("one seed", "accuracy, 10% contested", 1, lambda n: right_or_wrong(0.1, n), 1),
    Scenario("redrawn", "normal", 8, lambda _: normal),
]


def delivered(scenario, runs, seed=0):
    """The share of new studies that reach the advised verdict, and of advice that blames seeds.

    Each follows its own inconclusive study. Its lead is that study's estimate, as the advice
    assumes, but its noise is the true noise, which that study could only estimate.
    """
    rng, found = np.random.default_rng(seed), []

    def verdict(scores):
        return verdicts([Claim(GATE.kind, MARGIN, [paired(scores, scenario.reach)])])[0]

    while len(found) < runs:
        first = scenario.draw(EXAMPLES)(rng, scenario.seeds, MARGIN + 0.008)
        if verdict(first) != "inconclusive":
            continue
        prospect = Prospect(GATE, [Noise.of([Part(first, scenario.reach)])], ALPHA)
        advice = advise(prospect, scenario.seeds, EXAMPLES if first.ndim == 2 else None)
        seeds, examples = advice.seeds_needed, advice.examples_needed
        if seeds and seeds * (examples or 1) <= _MOST_SCORES:
            second = scenario.draw(examples)(rng, seeds, first.mean())
            found.append((verdict(second) == advice.needed_for, advice.limited_by == "seeds"))
    return np.mean(found, 0)
