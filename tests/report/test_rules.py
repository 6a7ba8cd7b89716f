"""The rules that turn verdicts into the map's last column, the criteria and the findings."""

import pytest

from geoaft.report import criteria, overview
from geoaft.report.findings import findings
from geoaft.report.regime_map import RegimeMap
from geoaft.report.sources import gather
from geoaft.workflow.illustrating import illustrate
from tests.report.made_up import METHODS, gate, make

NATURAL = {"task": "classification"}


def made(root, mean, regimes, **study):
    make(root / "results/mine", mean, regimes, **study)
    (found,) = gather(root).studies
    return found


def test_a_row_gives_its_verdict_with_the_strongest_comparator_and_findings_count_it(tmp_path):
    lora = {"wins": 0.7, "ties": 0.8, "unclear": 0.78, "behind": 0.82, "loses": 0.9, "absent": None}
    regimes = dict.fromkeys(lora, NATURAL) | {"absent": NATURAL | {"methods": ["base", "geometry"]}}
    study = made(
        tmp_path,
        lambda regime, method: {"base": 0.5, "geometry": 0.8, "lora": lora[regime]}[method],
        {name: regime | {"examples": 500} for name, regime in regimes.items()},
        map={"method": "geometry", "comparators": ["base", "lora"], "margin": 0.02},
    )
    lines = RegimeMap(study).lines
    assert {line.regime: (line.overall.text, line.tiles["lora"].text) for line in lines} == {
        "wins": ("yes: +10.0*", "▲ +10.0*"),
        "ties": ("no: +0.0", "= +0.0"),
        "unclear": ("open: +2.0*", "△ +2.0*"),
        "behind": ("no: −2.0*", "▽ −2.0*"),
        "loses": ("no: −10.0*", "▼ −10.0*"),
        "absent": ("open: +30.0*", ""),
    }
    (answer,) = findings([study])
    assert answer.lead == "GeoAFT beat every comparator in 1 of 6 settings."
    assert answer.rest == (
        "It wins in wins. "
        "The data rule out a win by the margin in 3 and leave 2 open. "
        "It clearly improves on the unadapted model in all 6. It beats LoRA in 1 of 5. "
        "Its strongest comparator, most often lora, is clearly ahead of it in 2 of 6."
    )


def test_a_gain_over_base_is_given_where_the_map_does_not_list_it(tmp_path):
    means = {"base": 0.5, "geometry": 0.8, "lora": 0.9}
    rule = {"method": "geometry", "comparators": ["lora"], "margin": 0.02}
    study = made(tmp_path, lambda _, method: means[method], {"texts": NATURAL}, map=rule)
    (setting,) = overview.settings(study)
    assert (setting.gain.text, setting.overall.text) == ("+30.0*", "no: −10.0*")
    assert [choice.method for choice in setting.choices] == ["lora"]


def test_a_gates_criterion_comes_from_the_lock_and_not_from_names(tmp_path):
    methods = METHODS | {"both": {"kind": "geoaft", "lora_rank": 2}, "geoaft": {"kind": "lora"}}
    methods["random"] = {"kind": "predictor", "trains": False}
    swept = {"regime": "swept:latent_dim=4", "reference": "swept:latent_dim=8"}
    cases = [
        (gate(regime="real"), "Identifiability"),
        (gate(comparators=["base"]), "Functional necessity"),
        (gate(comparators=["base", "lora"]), "Complementarity"),
        (gate(method="both"), "Complementarity"),
        (gate(kind="regime_contrast", **swept), "Regime dependence"),
        (gate(method="both", comparators=["base"]), None),
        (gate(method="both", comparators=["geometry"]), None),
        (gate(method="geoaft", comparators=["base"]), None),
        (gate(comparators=["random"]), None),
        (gate(kind="non_inferiority"), None),
    ]
    regimes = {"real": {"task": "synthetic"}, "texts": NATURAL}
    regimes["swept"] = NATURAL | {"sweep": {"latent_dim": [8, 4]}}
    gates = {f"gate{number:02}": claim for number, (claim, _) in enumerate(cases)}
    study = made(tmp_path, lambda *_: 0.5, regimes, methods=methods, gates=gates)
    assert [criteria.criterion_of(study, rows) for rows in study.gates] == [c for _, c in cases]


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [
        ("", "not tested"),
        ("passed passed", "yes"),
        ("passed passed passed failed", "mostly"),
        ("passed failed", "sometimes"),
        ("passed failed failed failed", "rarely"),
        ("failed inconclusive", "no"),
        ("passed inconclusive invalid incomplete", "undecided"),
    ],
)
def test_a_criterions_status(verdicts, status):
    assert criteria.status(verdicts.split()) == status


@pytest.mark.parametrize("sizes", [[32, 4], [4, 32], [None, 4], [4, None]])
@pytest.mark.parametrize(("metric", "change"), [("accuracy", 0.1), ("loss", -0.1)])
def test_growth_runs_toward_the_smaller_size_however_it_is_listed(tmp_path, sizes, metric, change):
    study = made(
        tmp_path,
        lambda regime, method: 0.6 + 0.1 * (regime.endswith("=4") and method == "geometry"),
        {"texts": NATURAL | {"sweep": {"latent_dim": sizes}, "metrics": [metric]}},
        map={"method": "geometry", "comparators": ["lora"], "margin": 0.02},
    )
    (found,) = study.growths
    assert found.axis.endswith("→ 4")
    assert found.contrast.lower < found.contrast.estimate < found.contrast.upper
    assert found.contrast.estimate == pytest.approx(change)
    assert found.reading == ("grows" if change > 0 else "shrinks")


def test_each_family_picks_the_key_that_its_formula_picks_and_all_four_differ():
    picture = illustrate()
    (qx, qy), keys = picture.query, picture.keys
    formulas = [
        lambda x, y: qx * x + qy * y,
        lambda x, y: -(((x - qx) ** 2 + (y - qy) ** 2) ** 0.5),
        lambda x, y: -abs(x - qx) - abs(y - qy),
        lambda x, y: -((x - qx) ** 2) - (y - qy) ** 2 / 16,
    ]
    for view, formula in zip(picture.views, formulas, strict=True):
        assert view.scores == pytest.approx([formula(*key) for key in keys], abs=1e-3)
        assert view.field[0][-1] == pytest.approx(formula(*picture.extent[::-1]), abs=1e-3)
    assert len(keys) == 7
    assert len({view.winner for view in picture.views}) == 4
