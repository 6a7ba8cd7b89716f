"""Differences of differences, on stores whose scores are known."""

import numpy as np
import pytest
from scipy import stats

from geoaft.errors import InputError
from geoaft.gates.audit import audit
from geoaft.gates.axes import axis_contrasts
from geoaft.gates.reproduction import reproduction
from geoaft.gates.statistics import crossed
from geoaft.protocol.feasibility import budget_warnings
from geoaft.protocol.resolve import resolve
from geoaft.report import definitions
from geoaft.report.regimes import sweeps, title
from geoaft.report.regimes import swept as swept_values
from geoaft.training.pilot import Piloted
from geoaft.workflow.piloting import forecast
from tests.projects import TOY, cell_records, gate, small_study

WEAK, STRONG = "toy:teacher.strength=0.5", "toy:teacher.strength=3.0"
WIDE, NARROW = "digits:latent_dim=16", "digits:latent_dim=4"
DIGITS = {"task": "prototype", "data": "digits", "steps": 10}


def claim(**changes):
    return gate(kind="regime_contrast", regime=STRONG, reference=WEAK, metric="kl") | changes


def swept(sweep=None, **gates):
    toy = TOY | {"sweep": sweep or {"teacher.strength": [0.5, 3]}}
    return small_study(regimes={"toy": toy}, gates=gates)


def run(project, study):
    (project.amend if project.lock.exists() else project.freeze)(study)
    project.run_in_process()
    return project.gates()


def advantage(project, regime, metric):
    """Geometry's scores less LoRA's, straight from the stored rows."""
    rows = project.results().store.rows
    rows = rows.query("phase == 'final' and regime == @regime and metric == @metric")
    table = rows.fillna({"example": 0}).pivot(
        index="seed", columns=["method", "example"], values="value"
    )
    return (table["geometry"] - table["lora"]).to_numpy()


def test_a_contrast_is_the_paired_test_of_the_difference_of_differences(project):
    gates = run(project, swept(grows=claim(), shrinks=claim(regime=WEAK, reference=STRONG)))
    by_seed = (advantage(project, WEAK, "kl") - advantage(project, STRONG, "kl")).ravel()
    interval = stats.ttest_1samp(by_seed, 0).confidence_interval(0.9)
    found = gates.loc["grows", ["estimate", "lower", "upper"]].tolist()
    assert found == pytest.approx([by_seed.mean(), *interval])
    assert gates["verdict"].to_dict() == {"grows": "passed", "shrinks": "failed"}
    assert set(gates["kind"]) == {"regime_contrast"}
    results = project.results()
    assert not any(finding.problems for finding in audit(results))
    assert not reproduction(results, results).disagreements


def test_with_a_shared_test_set_examples_are_paired_too_and_the_axis_agrees(project):
    regimes = {"digits": DIGITS | {"sweep": {"latent_dim": [16, 4]}}}
    gates = {"grows": claim(regime=NARROW, reference=WIDE, metric=None)}
    row = run(project, small_study(regimes=regimes, gates=gates)).loc["grows"]
    scores = advantage(project, NARROW, "accuracy") - advantage(project, WIDE, "accuracy")
    expected = pytest.approx([scores.mean(), *crossed(scores, reach=2).interval(0.05)])
    assert row[["estimate", "lower", "upper"]].tolist() == expected
    results = project.results()
    (axis,) = axis_contrasts(results.lock.current, results.store)
    assert (axis.axis, axis.regime, axis.reference) == ("latent_dim", NARROW, WIDE)
    assert [axis.estimate, axis.lower, axis.upper] == expected


def test_a_fault_in_the_reference_alone_spoils_a_contrast(project):
    small, large = "toy:heads=1", "toy:heads=2"
    run(project, swept({"heads": [1, 2]}, grows=claim(regime=large, reference=small)))

    def forged(metric, value):
        project.collect()
        where = f"regime == '{small}' and method == 'geometry' and metric == '{metric}'"
        project.forge(lambda rows: rows.assign(value=rows["value"].mask(rows.eval(where), value)))
        return project.gates().loc["grows", ["verdict", "note"]].tolist()

    assert forged("diverged", 1) == ["invalid", f"in {small}, geometry diverged in 8 of 8 fits"]
    limited = claim(regime=large, reference=small, max_parameter_ratio=2)
    project.start_over(swept({"heads": [1, 2]}, grows=limited))
    verdict, note = forged("trainable_parameters", 33)
    assert verdict == "invalid"
    assert note.startswith(f"in {small}, geometry has 33 parameters to lora's 16")
    cell_records()[small, "lora"].unlink()
    project.collect()
    assert project.gates().loc["grows", ["verdict", "p_value"]].tolist() == ["incomplete", 1]


def test_amending_the_reference_marks_the_gate_and_keeps_its_verdict(project):
    run(project, swept(grows=claim(), plain=gate(regime=STRONG)))
    moved = claim(reference="toy:teacher.strength=1.0")
    gates = run(
        project, swept({"teacher.strength": [1, 3]}, grows=moved, plain=gate(regime=STRONG))
    )
    assert gates["amended"].to_dict() == {"grows": True, "plain": False}
    assert gates["exploratory_verdict"].notna().to_dict() == {"grows": True, "plain": False}
    assert gates.loc["grows", "revision"] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference": None}, "reference: a regime_contrast needs the regime"),
        ({"kind": "superiority"}, "reference: only `kind: regime_contrast` takes"),
        ({"regime": "toy"}, "regime: 'toy' is a whole sweep; name one"),
        ({"reference": "toy"}, "reference: 'toy' is a whole sweep; name one"),
        ({"reference": "toy:teacher.strength=.5"}, f"reference: no regime .* mean '{WEAK}'"),
        ({"reference": STRONG}, "reference: .* is the gate's own regime"),
        ({"reference": "other"}, f"reference: '{STRONG}' and 'other' are not in one sweep"),
        ({"metric": "accuracy"}, "metric: no synthetic metric 'accuracy'"),
    ],
)
def test_a_contrast_that_cannot_be_paired_is_refused_by_name(changes, message):
    study = swept(grows=claim(**changes))
    study["regimes"]["other"] = TOY
    with pytest.raises(InputError, match=rf"gates\.grows\.{message}"):
        resolve(study)


def test_a_contrast_across_test_sets_is_refused():
    regimes = {"digits": DIGITS | {"sweep": {"splits.split_seed": [0, 1]}}}
    ends = {"regime": "digits:splits.split_seed=1", "reference": "digits:splits.split_seed=0"}
    with pytest.raises(InputError, match="not known to be tested on the same examples"):
        resolve(small_study(regimes=regimes, gates={"grows": claim(metric=None, **ends)}))


def test_a_ratio_that_only_the_reference_breaks_is_warned_of():
    ends = {"regime": "toy:head_dim=8", "reference": "toy:head_dim=4"}
    study = swept({"head_dim": [4, 8]}, grows=claim(max_parameter_ratio=1.05, **ends))
    del study["regimes"]["toy"]["head_dim"]
    (warning,) = budget_warnings(resolve(study))
    assert "in toy:head_dim=4, geometry has 17 parameters to lora's 16" in warning


def test_other_gates_are_written_without_a_reference_so_their_hashes_stay():
    assert "reference" not in resolve(swept(wins=gate())).protocol.model_dump_json()


def test_a_pilot_forecasts_the_difference_of_differences():
    scores = {
        (STRONG, "geometry"): [0.9, 0.8],
        (STRONG, "lora"): [0.4, 0.31],
        (WEAK, "geometry"): [0.7, 0.9],
        (WEAK, "lora"): [0.5, 0.7],
    }
    piloted = {pair: Piloted(0, {"recovery": values}, None) for pair, values in scores.items()}
    plan = resolve(swept(near=claim(metric=None), far=claim(metric=None, margin=0.4)))
    found = forecast(plan, piloted)
    assert found["near", STRONG].estimate == pytest.approx(0.295)
    assert found["near", STRONG].power.at_registered_seeds > 0.99
    assert found["far", STRONG].power.seeds_needed is None


def test_each_axis_is_contrasted_from_its_first_value_to_its_last_with_the_others_held(project):
    study = swept({"teacher.strength": [3, 1, 0.5], "batch_size": [8, 2], "heads": [1]})
    study["regimes"]["toy"]["steps"] = 5
    run(project, study)
    results = project.results()
    found = axis_contrasts(results.lock.current, results.store)
    name = "toy:batch_size={}:heads=1:teacher.strength={}".format
    assert [(row.axis, row.regime, row.reference) for row in found] == [
        *(("batch_size", name(2, held), name(8, held)) for held in (3.0, 1.0, 0.5)),
        *(("teacher.strength", name(held, 0.5), name(held, 3.0)) for held in (8, 2)),
    ]
    for row in found:
        ours, theirs = (advantage(project, r, "recovery") for r in (row.regime, row.reference))
        assert row.estimate == pytest.approx(np.mean(ours - theirs))


def test_one_at_a_time_trains_the_centre_once_and_contrasts_each_axis_with_it(project):
    centre, small, weak = "toy:centre", "toy:batch_size=2", "toy:teacher.strength=0.5"
    axes = {"teacher.strength": [3, 1, 0.5], "batch_size": [8, 2], "heads": [1]}
    study = swept(axes, weaker=claim(regime=weak, reference=centre))
    study["regimes"]["toy"] |= {"steps": 5, "one_at_a_time": True}
    run(project, study)
    results = project.results()
    plan = results.lock.current
    assert list(plan.regimes) == [centre, small, "toy:teacher.strength=1.0", weak]
    assert swept_values(plan, weak) == {"batch_size": 8, "heads": 1, "teacher.strength": 0.5}
    found = axis_contrasts(plan, results.store)
    assert {(row.regime, row.reference) for row in found} == {(small, centre), (weak, centre)}
    for row in found:
        ours, theirs = (advantage(project, r, "recovery") for r in (row.regime, centre))
        assert row.estimate == pytest.approx(np.mean(ours - theirs))
    assert [(line.title, line.levels) for line in sweeps(plan)] == [
        ("toy", ("8", "2")),
        ("toy", ("3.0", "1.0", "0.5")),
    ]
    assert [title(plan, name) for name in (centre, small)] == ["toy, centre", "toy, batch_size 2"]


def test_a_method_may_run_only_in_the_first_regime_of_a_sweep(project):
    study = swept(wins=gate())
    study["methods"]["wide"] = study["methods"]["lora"] | {"rank": 4}
    study["regimes"]["toy"] |= {"steps": 5, "only_first": ["wide"]}
    run(project, study)
    assert [pair for pair in cell_records() if pair[1] == "wide"] == [(WEAK, "wide")]
    assert not any(finding.problems for finding in audit(project.results()))
    (setting,) = definitions.settings(project.results().lock.current)
    assert setting.varied.endswith("Only the first setting has wide")
    with pytest.raises(InputError, match="take it out of `only_first`"):
        resolve(study | {"gates": {"wins": gate(comparators=["wide"])}})
    for key, value in (("only_first", ["wide"]), ("one_at_a_time", True)):
        with pytest.raises(InputError, match="about a `sweep`"):
            resolve(study | {"regimes": {"toy": TOY | {key: value}}})
    for name, message in (("base", "runs everywhere"), ("wid", "'wide'"), ("lora", "map needs")):
        study["regimes"]["toy"]["only_first"] = [name]
        with pytest.raises(InputError, match=message):
            resolve(study)
