"""What a new study would need, to decide an inconclusive gate."""

import numpy as np
import pytest
from statsmodels.stats.power import TTestPower

from benchmarks.simulated.advice import ADVISED, GATE, delivered
from benchmarks.simulated.scenarios import MARGIN, effects
from geoaft.gates.advice import advise
from geoaft.gates.pooling import Noise, Part
from geoaft.gates.power import Prospect
from geoaft.gates.results import read_results
from geoaft.report import claims
from geoaft.report.summaries import Study
from tests.report.made_up import gate, make


def advice(scores, clearance):
    noise = Noise.of([Part(scores - scores.mean() + MARGIN + clearance)])
    return advise(Prospect(GATE, [noise], 0.05), *scores.shape)


@pytest.mark.parametrize("clearance", [0.05, -0.05, 0.02, -0.12])
def test_one_seed_needs_the_examples_that_a_t_test_does(clearance):
    scores = np.random.default_rng(0).normal(size=(1, 200))
    found, size = advice(scores, clearance), abs(clearance) / scores.std(ddof=1)
    needed = TTestPower().solve_power(size, alpha=0.05, power=0.8, alternative="larger")
    assert needed <= found.examples_needed < 1.45 * needed
    assert (found.limited_by, found.seeds_needed) == ("examples", 1)
    assert found.needed_for == ("passed" if clearance > 0 else "failed")


@pytest.mark.parametrize("seed", range(4))
def test_it_asks_mostly_for_whichever_is_noisy(seed):
    rng = np.random.default_rng(seed)
    by_seed, by_example = (effects(*sd, 0.01)(rng, 5, 0) for sd in ((0.05, 0), (0, 0.2)))
    seeds, examples = advice(by_seed, 0.01), advice(by_example, 0.01)
    assert (seeds.limited_by, seeds.examples_needed) == ("seeds", 200) and seeds.seeds_needed > 5
    assert (examples.limited_by, examples.seeds_needed) == ("examples", 5)
    assert examples.examples_needed > 200


def test_only_inconclusive_gates_get_it_and_a_lead_on_the_margin_is_out_of_reach(tmp_path):
    gates = {"clear": gate(margin=0), "near": gate(margin=0.098), "on": gate(margin=0.1)}
    regimes = {"texts": {"task": "classification"}}
    make(tmp_path, lambda _, method: 0.5 + 0.1 * (method == "geometry"), regimes, gates=gates)
    near, on = claims.advice(Study(read_results(tmp_path), False, None)).rows
    assert (near[0].text, near[3].text) == ("near", "pass it")
    assert near[4].value * near[5].value > 5 * 50
    assert on[3].text.endswith("out of reach")


@pytest.mark.parametrize("scenario", ADVISED[2:], ids=lambda s: f"{s.noise}-{s.seeds}")
def test_a_study_of_the_advised_size_usually_decides(scenario):
    assert 0.62 < delivered(scenario, 60)[0] < 0.98


def test_no_seeds_are_promised_for_a_lead_that_rests_on_a_few_runs():
    scores = MARGIN + np.repeat([-0.01, 0.3], [14, 6])
    found = advise(Prospect(GATE, [Noise.of([Part(scores)])], 0.05), 20, None)
    assert (found.limited_by, found.seeds_needed) == ("seeds", None)
