import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.weightstats import ttost_paired

from benchmarks.simulated import gates, scenarios
from geoaft.gates.decisions import Claim, decide, holm
from geoaft.gates.map_rule import read_row, row_verdict
from geoaft.gates.pooling import Noise, Part
from geoaft.gates.power import Prospect
from geoaft.gates.statistics import Components, Difference, crossed, failure_bound, paired, redrawn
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
    return gates.verdicts([Claim(kind, margin, differences)])[0]


def gate_power(gate, pilots, seeds, examples, level, reach=None):
    noises = [Noise.of([Part(each, reach)], [examples]) for each in pilots]
    return Prospect(gate, noises, level).power(seeds)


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


def test_the_map_reads_each_verdict_from_the_interval():
    differences = [around(mean) for mean in (0.2, -0.2, 0, -0.1, 0.1)] + [around(0, sd=1), None]
    assert [cell.verdict for cell in read_row(differences, 0.1, 0.05)] == [
        "geometry better",
        "comparator better",
        "equivalent",
        "no better",
        "no worse",
        "inconclusive",
        "inconclusive",
    ]


@pytest.mark.parametrize(
    ("cells", "whole"),
    [
        (["geometry better"] * 2, "pays"),
        (["geometry better", "no worse"], "open"),
        (["geometry better", "not run"], "open"),
        (["inconclusive", "no better"], "does not pay"),
        (["geometry better", "equivalent"], "does not pay"),
    ],
)
def test_a_row_pays_only_against_every_comparator(cells, whole):
    assert row_verdict(cells) == whole


def test_a_rows_intervals_are_bonferronis_and_the_sign_test_can_only_widen_them():
    sample = np.random.default_rng(0).normal(0.3, 0.5, 12)
    cell = read_row([t_only(redrawn(sample))] * 4, 0.1, 0.05)[0]
    expected = stats.ttest_1samp(sample, 0).confidence_interval(1 - 0.05 / 4)
    assert (cell.lower, cell.upper) == pytest.approx(expected)
    median = stats.quantile_test(sample).confidence_interval(0.95)
    t = redrawn(sample).interval(0.025)
    assert redrawn(sample).bounds(0.025) == (min(t[0], median.low), max(t[1], median.high))
    (few,) = read_row([around(0.5, seeds=5)], 0.1, 0.05)  # 2⁻⁵ is above 0.025
    assert (few.verdict, few.lower) == ("inconclusive", None)


@pytest.mark.parametrize("scenario", scenarios.ROWS, ids=lambda s: s.noise)
def test_an_interval_holds_just_the_boundaries_that_no_test_rejects(scenario):
    rng = np.random.default_rng(0)
    for _ in range(30):
        difference = paired(scenario.draw(rng, scenario.seeds, 0.01), scenario.reach)
        lower, upper = difference.bounds(0.01)
        assert difference.p_above(lower - 1e-7) <= 0.01 < difference.p_above(lower + 1e-7)
        assert difference.p_below(upper + 1e-7) <= 0.01 < difference.p_below(upper - 1e-7)


@pytest.mark.parametrize(("wins", "losses", "null"), [(5, 1, -0.03), (0, 3, -0.05), (0, 0, 0.02)])
def test_few_contested_examples_get_the_variance_that_is_likeliest_under_the_null(
    wins, losses, null
):
    counts = np.array([wins, losses, 200 - wins - losses])
    difference = paired(np.tile(np.repeat([1.0, -1, 0], counts), (5, 1)), reach=1)
    fit = optimize.minimize_scalar(
        lambda q: -counts @ np.log([q + null, q, 1 - 2 * q - null]),
        bounds=(max(0, -null), 0.4),
        options={"xatol": 1e-10},
    )
    error = difference.contested.widen(difference.standard_error, null)
    assert error == pytest.approx(((2 * fit.x + null - null**2) / 200) ** 0.5, rel=0.005)


def test_agreeing_on_every_one_of_a_few_examples_shows_no_equivalence():
    assert verdict("equivalence", 0.02, paired(np.zeros((5, 40)), reach=1)) == "inconclusive"
    assert verdict("equivalence", 0.02, paired(np.zeros((5, 400)), reach=1)) == "passed"


@pytest.mark.parametrize(("failures", "runs"), [(0, 5), (1, 10), (4, 4)])
def test_the_bound_on_failed_runs_is_clopper_and_pearsons(failures, runs):
    expected = stats.binomtest(failures, runs, alternative="less").proportion_ci().high
    assert failure_bound(failures, runs, 0.05) == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(8,), (8, 30)])
@pytest.mark.parametrize("value", [0, 0.1, 0.25])
def test_zero_variance_gives_no_nan(shape, value):
    difference = paired(np.full(shape, float(value)))
    assert difference.interval(0.05) == pytest.approx((value, value))
    expected = {0: "failed", 0.1: "inconclusive", 0.25: "passed"}[value]
    assert verdict("superiority", 0.1, difference) == expected


@pytest.mark.parametrize("kind", scenarios.BOUNDARY)
@pytest.mark.parametrize(
    "scenario",
    [s for s in scenarios.SCENARIOS if not s.about_the_mean],
    ids=lambda s: f"{s.noise}-{s.seeds}",
)
def test_a_gate_on_its_margin_errs_at_most_alpha(scenario, kind):
    assert max(gates.gate_errors(scenario, kind, 1000)) <= gates.ceiling(1000)


@pytest.mark.parametrize("scenario", scenarios.CONTRASTS, ids=lambda s: f"{s.noise}-{s.seeds}")
def test_a_contrast_of_regimes_on_its_margin_errs_at_most_alpha(scenario):
    assert max(gates.contrast_errors(scenario, 1000)) <= gates.ceiling(1000)


def test_a_whole_study_errs_at_most_alpha():
    assert max(gates.study_errors(1000)) <= gates.ceiling(1000)


@pytest.mark.parametrize("scenario", scenarios.ROWS, ids=lambda s: s.noise)
def test_a_row_of_the_map_errs_at_most_alpha(scenario):
    assert gates.row_errors(scenario, 500) <= gates.ceiling(500)


def test_adding_seeds_until_a_gate_passes_errs_only_in_the_exploratory_verdict():
    standing, exploratory = gates.added_seeds_errors(500)
    assert standing <= gates.ceiling(500) < exploratory


def test_the_simulation_would_catch_a_test_that_ignores_shared_examples(monkeypatch):
    monkeypatch.setattr(gates, "paired", lambda differences, _: redrawn(differences.mean(1)))
    (scenario,) = (s for s in scenarios.SCENARIOS if s.noise == "only examples vary")
    assert min(gates.gate_errors(scenario, "superiority", 300)) > 0.15


@pytest.mark.parametrize(
    ("draw", "examples"),
    [(scenarios.normal, None), (scenarios.effects(0.006, 0.02, 0.05), 200)],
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


def test_a_pilot_that_saw_no_disagreement_does_not_promise_equivalence_on_a_small_test():
    gate = Gate(kind="equivalence", regime="r", method="a", comparators=("b",), margin=0.02)
    few, many = (gate_power(gate, [np.zeros((2, 30))], 5, n, 0.05, reach=1) for n in (40, 4000))
    assert few.at_registered_seeds < 0.1 < 0.9 < many.at_registered_seeds
