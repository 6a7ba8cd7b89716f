"""Gates over a list of regimes."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects

from benchmarks.simulated import gates as simulated
from benchmarks.simulated import pooled as scenarios
from geoaft.errors import InputError
from geoaft.gates.audit import audit
from geoaft.gates.other_data import between_variance, on_other_data, random_effects
from geoaft.gates.pooling import Part, pooled
from geoaft.gates.results import read_results
from geoaft.gates.statistics import paired
from geoaft.protocol.feasibility import check_claims
from geoaft.protocol.lock import read_lock
from geoaft.protocol.resolve import resolve
from geoaft.report.figures.catalogue import FIGURES
from geoaft.report.page import write_report
from geoaft.training.pilot import Piloted
from geoaft.workflow.piloting import forecast
from tests import projects
from tests.report.made_up import NASTY, edit, gate, make, register

TEXTS = {"task": "classification"}
REGIMES = {"wide": TEXTS | {"sweep": {"dim": [4, 8]}}, NASTY: TEXTS | {"examples": 80}}
LEADS = {"wide:dim=4": 0.01, "wide:dim=8": 0.03, NASTY: 0.08}
ALL = gate(regime=list(LEADS))


def mean(regime, method):
    return 0.5 + LEADS[regime] * (method == "geometry")


def plan_of(folder, regimes, **gates):
    register(folder / "a.lock", "a", regimes, gates=gates)
    return read_lock(folder / "a.lock").current


@pytest.mark.parametrize("seed", range(12))
def test_one_test_set_gives_the_plain_test_and_copies_of_it_add_nothing(seed):
    rng = np.random.default_rng(seed)
    scores = rng.choice([-1.0, 0, 1], (rng.choice([1, 5]), 60), p=[0.03, 0.9, 0.07])
    scores, reach = scores * (seed > 0), 1.0 if seed % 3 < 2 else None
    found, plain = pooled([Part.averaged([Part(scores, reach)] * 3)]), paired(scores, reach)
    assert found.interval(0.05) == pytest.approx(plain.interval(0.05))
    assert found.p_below(0.1) == pytest.approx(plain.p_below(0.1))


def test_with_one_seed_two_test_sets_give_welchs_test():
    first, second = (np.random.default_rng(n).normal(0.2, n / 20, (1, n)) for n in (12, 40))
    welch = stats.ttest_ind(first[0], -second[0], equal_var=False).confidence_interval(0.9)
    assert pooled([Part(first), Part(second)]).interval(0.05) == pytest.approx(np.divide(welch, 2))


def test_pseudo_values_get_the_seeds_freedom_over_their_share_of_the_variance():
    by_seed, by_example = np.arange(5.0)[:, None], np.tile([-2.0, 2], 5)  # 1/2 and 4/9 of variance
    scores, share = by_seed + by_example, (1 / 2) / (1 / 2 + 4 / 9)
    assert pooled([Part(scores, is_jackknifed=True)]).degrees_of_freedom == pytest.approx(4 / share)
    assert pooled([Part(scores)]).degrees_of_freedom > 10


def test_luck_that_a_seed_has_on_every_test_set_does_not_average_away():
    luck = np.random.default_rng(0).normal(size=6)
    parts = [Part(np.tile(luck[:, None], size)) for size in (10, 20, 30)]
    expected = stats.ttest_1samp(luck, 0).confidence_interval(0.9)
    assert pooled(parts).interval(0.05) == pytest.approx(expected)
    assert on_other_data(parts, 0.05).standard_error == pytest.approx(stats.sem(luck))


@pytest.mark.parametrize("seed", range(8))
def test_the_interval_for_other_data_is_the_wider_of_statsmodels_two(seed):
    rng = np.random.default_rng(seed)
    estimates, variances = rng.normal(0, 0.3 + seed / 3, 5), rng.uniform(0.2, 2, 5)
    theirs = combine_effects(estimates, variances, method_re="pm", use_t=True, atol=1e-12)
    _, usual, _, knapp = theirs.conf_int(0.1)
    assert between_variance(estimates, variances) == pytest.approx(theirs.tau2, abs=1e-8)
    expected = (min(usual[0], knapp[0]), max(usual[1], knapp[1]))
    assert random_effects(estimates, variances).interval(0.05) == pytest.approx(expected)


def test_agreeing_on_every_example_of_every_data_set_leaves_some_doubt():
    parts = [Part(np.zeros((5, size)), 1.0) for size in (40, 60)]
    for found in (pooled(parts), on_other_data(parts, 0.05)):
        assert found.interval(0.05)[1] > 0.02


def test_regimes_weigh_equally_and_the_audit_and_exports_follow(tmp_path, monkeypatch):
    folder = tmp_path / "results/study"
    gates = {"all": ALL, "shared": gate(regime=list(LEADS)[:2]), "one": gate(regime=NASTY)}
    make(folder, mean, REGIMES, gates=gates)
    results = read_results(folder)
    rows = results.gates.set_index("gate")
    assert rows["estimate"].to_dict() == pytest.approx({"all": 0.04, "shared": 0.02, "one": 0.08})
    assert rows["other_data_lower"].notna().to_dict() == {
        "all": True,
        "shared": False,
        "one": False,
    }
    assert rows.loc["all", "other_data_lower"] < 0 < rows.loc["all", "lower"]
    assert rows["p_adjusted"].min() == pytest.approx(3 * rows["p_value"].min(), abs=0)
    assert not any(finding.problems for finding in audit(results))
    with monkeypatch.context() as patch:  # the other figures take most of a report's time
        blank = dict.fromkeys(FIGURES.keys() - {"pooled"}, lambda *_: [])
        patch.setattr("geoaft.report.figures.catalogue.FIGURES", FIGURES | blank)
        write_report(tmp_path)
    assert "<script>" not in (tmp_path / "reports/studies/study.html").read_text()
    table = (tmp_path / "reports/tables/study/study-pooled.csv").read_text()
    assert "'=cmd|" in table and "Mean over these,points,4," in table
    assert (
        "Other data sets like" in (tmp_path / "reports/figures/study/study-pooled.svg").read_text()
    )
    edit(folder, lambda rows: rows.query("regime != 'wide:dim=8' or method != 'lora'"))
    row = read_results(folder).gates.set_index("gate").loc["all"]
    assert row["verdict"] == "incomplete" and row["note"].startswith("in wide:dim=8, lora has no")


def test_a_broken_ratio_or_scale_makes_the_gate_invalid(tmp_path):
    regimes = REGIMES | {"lossy": TEXTS | {"metrics": ["loss"]}}
    gates = {"ratio": ALL | {"max_parameter_ratio": 0.1}}
    gates["scale"] = gate(regime=[NASTY, "lossy"], metric=None)
    make(tmp_path, lambda *_: 0.5, regimes, gates=gates)
    ratio, scale = read_results(tmp_path).gates.itertuples()
    assert ratio.verdict == scale.verdict == "invalid"
    assert ratio.note.startswith("in wide:dim=4, geometry has 600 parameters to lora's 1,200")
    assert "not on one scale" in scale.note


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("spearman", "exact_match", None),
        ("log_loss", "log_loss", None),
        ("accuracy", "log_loss", "'accuracy' and 'log_loss', which are not on one scale"),
        ("loss", "log_loss", "not on one scale"),
        ("mse", "mse", "each data set's own units"),
    ],
)
def test_only_metrics_on_one_scale_are_pooled(tmp_path, first, second, message):
    regimes = {"a": TEXTS | {"metrics": [first]}, "b": TEXTS | {"metrics": [second]}}
    plan = plan_of(tmp_path, regimes, g=gate(regime=["a", "b"], metric=None))
    if message:
        with pytest.raises(InputError, match=f"gates.g.metric: .*{message}"):
            check_claims(plan)
    else:
        check_claims(plan)
        assert list(plan.gates()) == [("g", "[a, b]")]


def test_test_sets_that_may_overlap_are_refused(tmp_path):
    same = TEXTS | {"data": "trec", "facts": {"hashes": {"trec": "0"}}}
    with pytest.raises(InputError, match="different test sets from the same data"):
        check_claims(plan_of(tmp_path, {"a": same, "b": same}, g=gate(regime=["a", "b"])))


def swept(regime, **changes):
    toy = projects.TOY | {"sweep": {"teacher.strength": [0.5, 3]}, "steps": 10}
    claim = projects.gate(regime=regime, margin=0) | changes
    return projects.small_study(regimes={"toy": toy}, gates={"g": claim})


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (swept([]), "two regimes or more"),
        (swept(["toy:teacher.strength=0.5"]), "two regimes or more"),
        (swept(["toy", "toy:teacher.strength=0.5"]), "would count twice"),
        (swept(["toy", "tyo"]), "no regime 'tyo'"),
        (swept([["toy"]]), "or a list of names"),
        (swept(["toy"], kind="regime_contrast", reference="toy"), "one regime, not a list"),
    ],
)
def test_a_bad_list_is_refused_by_name(study, message):
    with pytest.raises(InputError, match=f"gates.g.regime: .*{message}"):
        resolve(study)


def test_a_pooled_verdict_stays_when_its_margin_or_its_list_is_amended(project):
    place = "[toy:teacher.strength=0.5, toy:teacher.strength=3.0]"
    project.freeze(swept(["toy"], margin=0.9))
    project.run_in_process()
    project.amend(swept(["toy"], kind="non_inferiority", margin=0.4))
    project.run_in_process()
    columns = ["regime", "verdict", "exploratory_verdict"]
    assert project.gates()[columns].to_numpy().tolist() == [[place, "failed", "passed"]]
    project.amend(swept("toy:teacher.strength=0.5"))
    project.run_in_process()
    assert project.gates()[columns].to_numpy().tolist()[0] == [place, "failed", "withdrawn"]
    assert project.gates()["verdict"].tolist() == ["failed", "exploratory"]
    assert "on recovery in the mean of 2 settings of toy" in project.pages()
    assert not any(finding.problems for finding in audit(project.results()))


def test_a_pilot_forecasts_the_mean_over_regimes(tmp_path):
    plan, noise = plan_of(tmp_path, REGIMES, all=ALL), np.tile([0.01, -0.01], (1, 10))
    scores = {pair: mean(*pair) + noise * (pair[1] == "lora") for pair in plan.pairs()}
    piloted = {pair: Piloted(0, {"accuracy": each}, None) for pair, each in scores.items()}
    (found,) = forecast(plan, piloted).values()
    assert found.estimate == pytest.approx(0.04)
    assert found.power.at_registered_seeds > 0.99


@pytest.mark.parametrize("scenario", scenarios.POOLED, ids=lambda s: f"{s.noise}-{s.seeds}")
def test_a_pooled_gate_on_its_margin_errs_at_most_alpha(scenario):
    assert max(scenarios.pooled_errors(scenario, 120)) <= simulated.ceiling(120)


def test_the_simulation_would_catch_a_shared_test_set_counted_as_several(monkeypatch):
    monkeypatch.setattr("geoaft.gates.comparison.averaged_by", lambda parts: [p for _, p in parts])
    (scenario,) = (s for s in scenarios.POOLED if s.noise == "3 regimes on one test set")
    assert np.mean(scenarios.pooled_errors(scenario, 200)) > 0.1
