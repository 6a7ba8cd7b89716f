"""From a store to gates.parquet and map.parquet."""

import pandas as pd
import pytest

from geoaft.errors import InputError
from geoaft.workflow.studies import open_study
from tests.projects import TOY, cell_records, gate, small_study


def rerun(project, study):
    project.start_over(study)
    project.run_in_process()
    return project.gates()


def final(rows, regime, method, metric):
    return rows.query(
        "phase == 'final' and regime == @regime and method == @method and metric == @metric"
    )


def test_the_estimate_is_the_mean_paired_difference_in_the_store(finished):
    rows, gates = pd.read_parquet(finished.folder / "metrics.parquet"), finished.gates()
    for name, regime, metric in (("wins", "toy", "recovery"), ("real", "digits", "accuracy")):
        ours, theirs = (
            final(rows, regime, m, metric)["value"].mean() for m in ("geometry", "lora")
        )
        assert gates.loc[name, "estimate"] == pytest.approx(ours - theirs)
    assert gates["verdict"].to_dict() == {"wins": "passed", "loses": "failed", "real": "passed"}
    assert not gates["amended"].any()


def test_positive_favours_the_method_where_lower_is_better(finished):
    gates = rerun(finished, small_study(gates={"kl": gate(metric="kl")}))
    assert gates.loc["kl", "estimate"] > 0
    assert gates.loc["kl", "verdict"] == "passed"


def test_a_gate_past_its_parameter_ratio_is_invalid(finished):
    gates = {"over": gate(max_parameter_ratio=1), "within": gate(max_parameter_ratio=17 / 16)}
    gates = rerun(finished, small_study(gates=gates))
    assert gates.loc["over", ["verdict", "p_value"]].tolist() == ["invalid", 1]
    assert "17 parameters to lora's 16" in gates.loc["over", "note"]
    assert gates.loc["within", "verdict"] == "passed"


@pytest.mark.parametrize("side", ["geometry", "lora"])
def test_too_many_diverged_fits_on_either_side_make_a_gate_invalid(finished, side):
    study = small_study()
    study["methods"][side]["grid"] = {"lr": [1e30, 1e31]}
    gates = rerun(finished, study)
    assert gates.loc["wins", "verdict"] == "invalid"
    assert gates.loc["wins", "note"] == f"{side} diverged in 8 of 8 fits"
    assert set(finished.results().map["verdict"]) == {"inconclusive"}
    assert "diverged: 8 final and 4 search fits" in finished.pages()


def test_a_missing_cell_makes_its_gates_incomplete_and_still_counted(finished):
    before = finished.gates()
    cell_records()["digits", "lora"].unlink()
    finished.collect()
    gates = finished.gates()
    assert gates.loc["real", ["verdict", "p_value"]].tolist() == ["incomplete", 1]
    assert gates.loc["wins", "p_adjusted"] == pytest.approx(3 * before.loc["wins", "p_value"])
    assert finished.results().map["verdict"].tolist() == ["not run", "geometry better"]


def test_a_study_with_no_results_at_all_still_has_a_report(finished):
    finished.draws_figures = True
    for path in open_study("small").records():
        path.unlink()
    finished.collect()
    assert set(finished.gates()["verdict"]) == {"incomplete"}
    assert "3 incomplete" in finished.pages()


def test_two_methods_that_learned_nothing_are_not_shown_as_plainly_equivalent(finished):
    study = small_study(gates={"same": gate(kind="equivalence")})
    for method in study["methods"].values():
        method["grid"] = {"lr": [1e-9, 1e-8]}
    assert not finished.gates().loc["wins", "nothing_learned"]
    assert rerun(finished, study).loc["same", "nothing_learned"]
    assert "∅ neither learned" in finished.pages()
    assert "=\xa0equivalent" not in finished.pages()


def test_without_a_map_block_there_are_estimates_and_no_verdicts(finished):
    rerun(finished, small_study(map=None))
    cells = finished.results().map
    assert cells["estimate"].notna().all()
    assert cells["verdict"].isna().all()


def test_a_regime_may_override_the_maps_margin(finished):
    study = small_study()
    study["regimes"]["digits"]["margin"] = 0.4
    rerun(finished, study)
    cells = finished.results().map.set_index("regime")
    assert cells["margin"].to_dict() == {"digits": 0.4, "toy": 0.02}
    assert cells.loc["digits", "verdict"] == "equivalent"
    assert "margin 40 points and 2 points" in finished.pages()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"gates": {"g": gate(kind="equivalence", margin=2)}},
            r"g\.margin: 2 is 200 points.* 0\.02",
        ),
        ({"gates": {"g": gate(kind="non_inferiority", margin=0.5)}}, "could not fail"),
        ({"gates": {"g": gate(margin=1)}}, "could not pass"),
        ({"map": {"method": "lora", "comparators": ["base"], "margin": 1}}, r"map\.margin: 1 is"),
        ({"regimes": {"toy": TOY | {"margin": 5}}, "gates": {}}, r"regimes\.toy\.margin: 5 is"),
    ],
)
def test_a_margin_typed_in_points_is_refused(project, change, message):
    with pytest.raises(InputError, match=message):
        project.freeze(small_study(**change))


def test_such_a_margin_in_an_older_lock_decides_nothing(finished, monkeypatch):
    monkeypatch.setattr("geoaft.protocol.resolve.check_claims", lambda _: None)
    study = small_study(gates={"same": gate(kind="equivalence", margin=2)})
    study["map"]["margin"] = 2
    assert rerun(finished, study).loc["same", "verdict"] == "invalid"
    assert set(finished.results().map["verdict"]) == {"inconclusive"}


def test_two_methods_with_identical_scores_are_flagged(finished):
    study = small_study(gates={"twins": gate(method="copy", kind="equivalence"), "wins": gate()})
    study["methods"]["copy"] = study["methods"]["lora"]
    assert rerun(finished, study)["identical"].to_dict() == {"twins": True, "wins": False}
    assert "copy and lora have identical test scores in toy" in finished.pages()


def test_a_claim_is_about_a_typical_run_and_bounds_the_share_that_fail(finished):
    assert finished.gates().loc["wins", "failure_bound"] == pytest.approx(1 - 0.05 ** (1 / 8))
    assert "8 seeds did not show may still strike up to 31%" in finished.pages()
