import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.weightstats import ttost_paired

from benchmarks import error_rates
from geoaft.gates.decisions import Claim, decide, decide_map, holm
from geoaft.gates.power import gate_power
from geoaft.gates.statistics import Components, Difference, crossed, paired, redrawn
from geoaft.protocol.schema import Gate

# Extra hours of sleep under two drugs: Cushny and Peebles's data, in Student (1908).
SLEEP = np.array(
    [
        [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
        [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
    ]
)
# Four judges' ratings of six targets: Shrout and Fleiss (1979), table 2.
RATINGS = np.array(
    [[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7.0]]
)


def t_only(difference):
    return Difference(difference.mean, difference.standard_error, difference.degrees_of_freedom)


def around(mean, sd=0.001, seeds=20):
    return redrawn(mean + sd * stats.norm.ppf((np.arange(seeds) + 0.5) / seeds))


def verdict(kind, margin, *differences):
    return error_rates.verdicts([Claim(kind, margin, differences)])[0]


def test_the_sleep_data_give_the_published_t_test_and_a_tie_counts_against_the_claim():
    difference = redrawn(SLEEP[0] - SLEEP[1])
    assert difference.mean / difference.standard_error == pytest.approx(4.0621, abs=1e-4)
    assert 2 * t_only(difference).p_above(0) == pytest.approx(0.002833, abs=1e-6)
    assert difference.interval(0.025) == pytest.approx((0.7001, 2.4599), abs=1e-4)
    assert difference.p_above(0) == pytest.approx(11 / 1024)  # nine wins and a tie


def test_the_ratings_give_the_published_intraclass_correlations():
    parts = Components.of(RATINGS)
    assert parts.example / (parts.example + parts.seed + parts.residual) == pytest.approx(
        0.29, abs=0.005
    )
    assert parts.example / (parts.example + parts.residual) == pytest.approx(0.71, abs=0.005)


def test_the_crossed_error_is_satterthwaites_on_the_anova_table():
    rows = pd.DataFrame(
        [(s, e, x) for (s, e), x in np.ndenumerate(RATINGS)], columns=["s", "e", "x"]
    )
    table = anova_lm(ols("x ~ C(s) + C(e)", rows).fit())
    combined = table["mean_sq"] @ [1, 1, -1]
    difference = crossed(RATINGS)
    assert difference.standard_error**2 == pytest.approx(combined / RATINGS.size)
    assert difference.degrees_of_freedom == pytest.approx(
        combined**2 / sum(table["mean_sq"] ** 2 / table["df"])
    )


@pytest.mark.parametrize("seed", range(10))
def test_p_values_are_the_larger_of_scipys_t_and_sign_tests(seed):
    sample = np.random.default_rng(seed).normal(0.3, 0.5, 12)
    t = stats.ttest_1samp(sample, 0.1, alternative="greater").pvalue
    sign = stats.binomtest(int((sample > 0.1).sum()), 12, alternative="greater").pvalue
    assert Claim("superiority", 0.1, [redrawn(sample)]).p_value() == pytest.approx(max(t, sign))
    tost = ttost_paired(sample, np.zeros(12), -0.6, 0.6)[0]
    assert Claim("equivalence", 0.6, [t_only(redrawn(sample))]).p_value() == pytest.approx(tost)


def test_holm_on_a_case_worked_on_paper():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize(
    ("kind", "verdicts"),
    [
        ("superiority", ["failed", "failed", "failed", "inconclusive", "passed"]),
        ("non_inferiority", ["failed", "inconclusive", "passed", "passed", "passed"]),
        ("equivalence", ["failed", "inconclusive", "passed", "inconclusive", "failed"]),
    ],
)
def test_each_kind_has_its_own_boundaries(kind, verdicts):
    assert [verdict(kind, 0.1, around(mean)) for mean in (-0.2, -0.1, 0, 0.1, 0.2)] == verdicts


def test_a_claim_needs_every_comparator_and_one_can_rule_it_out():
    assert verdict("superiority", 0.1, around(0.5), around(0.1)) == "inconclusive"
    assert verdict("superiority", 0.1, around(0.5), around(0.05)) == "failed"
    single, double = (Claim("superiority", 0.1, [around(0.05)] * n).p_reversed() for n in (1, 2))
    assert double == 2 * single


def test_a_gate_that_cannot_be_tested_still_costs_the_others():
    assert [d.verdict for d in decide([(0.03, 1)], 0.05)] == ["passed"]
    assert decide([(0.03, 1), (1, 1)], 0.05)[0].verdict == "inconclusive"


def test_the_map_never_calls_noise_equivalent():
    differences = [around(0.2), around(-0.2), around(0), around(0, sd=1)]
    found = decide_map([*((each, 0.1) for each in differences), None], 0.05)
    assert [cell.verdict for cell in found] == [
        "geometry better",
        "comparator better",
        "equivalent",
        "inconclusive",
        "inconclusive",
    ]
    assert found[0].p_value == pytest.approx(2 * 0.5**20)
    assert found[2].p_value == pytest.approx(0.5**20)


@pytest.mark.parametrize("shape", [(8,), (8, 30)])
@pytest.mark.parametrize("value", [0, 0.1, 0.25])
def test_zero_variance_gives_no_nan(shape, value):
    difference = paired(np.full(shape, float(value)))
    assert difference.interval(0.05) == pytest.approx((value, value))
    expected = {0: "failed", 0.1: "inconclusive", 0.25: "passed"}[value]
    assert verdict("superiority", 0.1, difference) == expected


@pytest.mark.parametrize("kind", error_rates.BOUNDARY)
@pytest.mark.parametrize(
    "scenario", [s for s in error_rates.SCENARIOS if s.holds], ids=lambda s: f"{s.noise}-{s.seeds}"
)
def test_a_gate_on_its_margin_errs_at_most_alpha(scenario, kind):
    assert max(error_rates.gate_errors(scenario, kind, 1000)) <= error_rates.ceiling(1000)


@pytest.mark.parametrize("scenario", error_rates.CONTRASTS, ids=lambda s: f"{s.noise}-{s.seeds}")
def test_a_contrast_of_regimes_on_its_margin_errs_at_most_alpha(scenario):
    assert max(error_rates.contrast_errors(scenario, 1000)) <= error_rates.ceiling(1000)


def test_a_whole_study_errs_at_most_alpha():
    assert max(error_rates.study_errors(1000)) <= error_rates.ceiling(1000)


def test_the_simulation_would_catch_a_test_that_ignores_shared_examples(monkeypatch):
    monkeypatch.setattr(error_rates, "paired", lambda differences: redrawn(differences.mean(1)))
    (scenario,) = (s for s in error_rates.SCENARIOS if s.noise == "only examples vary")
    assert min(error_rates.gate_errors(scenario, "superiority", 300)) > 0.15


@pytest.mark.parametrize(
    ("draw", "examples"),
    [(error_rates.normal, None), (error_rates.effects(0.006, 0.02, 0.05), 200)],
    ids=["redrawn", "crossed"],
)
def test_a_pilots_power_is_near_the_simulated_rate_and_not_above_it(draw, examples):
    rng, mean = np.random.default_rng(0), 0.028
    gate = Gate(kind="superiority", regime="r", method="a", comparators=("b",), margin=0.02)
    pilot = draw(rng, 2000, mean)
    power = gate_power(gate, [pilot - pilot.mean() + mean], 16, examples, 0.05)
    rate = np.mean(
        [verdict("superiority", 0.02, paired(draw(rng, 16, mean))) == "passed" for _ in range(1000)]
    )
    assert rate - 0.12 < power.at_registered_seeds < rate + 0.03
    enough = gate_power(gate, [pilot - pilot.mean() + mean], power.seeds_needed, examples, 0.05)
    assert enough.at_registered_seeds >= 0.8
    assert gate_power(gate, [pilot - 0.02], 16, examples, 0.05).seeds_needed is None
