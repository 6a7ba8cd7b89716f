"""How often gates and the map err when the truth lies exactly on the margin."""

from dataclasses import replace

import numpy as np

from benchmarks.simulated.scenarios import ALPHA, BOUNDARY, MARGIN, effects, normal
from geoaft.gates import amendments, map_rule
from geoaft.gates.comparison import Comparison, contrast
from geoaft.gates.decisions import Claim, decide
from geoaft.gates.statistics import paired
from geoaft.protocol.lock import Judged


def verdicts(claims):
    return [each.verdict for each in decide([(c.p_value(), c.p_reversed()) for c in claims], ALPHA)]


def gate_errors(scenario, kind, runs, seed=0):
    """The shares of runs that pass, and that fail. On the boundary, either is an error."""
    rng = np.random.default_rng(seed)
    draws = (scenario.draw(rng, scenario.seeds, BOUNDARY[kind]) for _ in range(runs))
    return shares(kind, (paired(each, scenario.reach) for each in draws))


def contrast_errors(scenario, runs, seed=0):
    """As `gate_errors`, where one regime's advantage exceeds the other's by exactly the margin."""
    rng = np.random.default_rng(seed)
    draws = (scenario.draw(rng, scenario.seeds, MARGIN) for _ in range(runs))
    sides = ([Comparison(scores=each, reach=scenario.reach) for each in both] for both in draws)
    found = (contrast({"a": a, "b": b}) for a, b in sides)
    return shares("regime_contrast", (each.difference for each in found))


def shares(kind, differences, margin=MARGIN):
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


def ceiling(runs):
    """Alpha, plus three standard errors of the simulation."""
    return ALPHA + 3 * (ALPHA * (1 - ALPHA) / runs) ** 0.5
