import csv
import re
import shutil
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import pytest

from geoaft.report import deciding, definitions
from geoaft.report.findings import findings
from geoaft.report.page import report_problems, write_report
from geoaft.report.paper_tables import paper_tables
from geoaft.report.programme import MARKER
from geoaft.report.sources import gather
from geoaft.report.tuning import losses
from geoaft.store import layout
from geoaft.workflow.publishing import publish
from geoaft.workflow.studies import open_study
from tests.report.made_up import LONG, METHODS, NASTY, edit, gate, make, register

TEXTS = {"texts": {"task": "classification"}}
MAP = {"method": "geometry", "comparators": ["base", "lora"], "margin": 0.02}
MEANS = {"base": 0.6, "lora": 0.7, "geometry": 0.8}


def page_of(root):
    return "".join(path.read_text(encoding="utf-8") for path in root.glob("reports/**/*.html"))


def words(root):
    return unescape(" ".join(re.sub(r"<[^>]*>", " ", page_of(root)).split()))


def export(root, folder, name, suffix):
    study, _, own = name.rpartition("/")
    return root / "reports" / folder / study / f"{study}-{own}.{suffix}".lstrip("-")


def rows_of(root, name):
    with export(root, "tables", name, "csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def labels(root, name):
    return {
        text.strip()
        for text in ElementTree.parse(export(root, "figures", name, "svg")).getroot().itertext()
    }


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "results/mine"
    make(folder, lambda _, method: MEANS[method], TEXTS, map=MAP, gates={"wins": gate()})
    return folder


def test_text_table_and_figure_follow_one_stored_value(study, tmp_path):
    write_report(tmp_path)
    assert "GeoAFT beat every comparator in texts." in words(tmp_path)
    assert "+10.0 points of accuracy" in words(tmp_path)
    assert {"+10.00", "passed"} <= labels(tmp_path, "mine/gates")
    assert "▲ +10.0*" in labels(tmp_path, "mine/map")
    assert {"yes: +10.0*", "+20.0*"} <= labels(tmp_path, "regime-map")

    # One of 5 × 50 scores: 50 more there is 20 points more in the mean.
    one = "method == 'lora' and split == 'test' and seed == 0 and example == 0"
    edit(study, lambda rows: rows.assign(value=rows["value"] + 50 * rows.eval(one).fillna(False)))
    write_report(tmp_path)
    assert "was not shown to beat the best alternative in texts" in words(tmp_path)
    assert re.search(r"lora 1.2k 90.0 \[.*geometry 600 80.0 \[.*base 300 60.0", words(tmp_path))
    assert float(rows_of(tmp_path, "mine/scores")[0]["lora"]) == pytest.approx(90)
    assert "$-$10.00" in export(tmp_path, "tables", "mine/gates", "tex").read_text()
    assert {"−10.00", "inconclusive"} <= labels(tmp_path, "mine/gates")
    assert "? −10.0" in labels(tmp_path, "mine/map")
    inside = map(b64decode, re.findall(r"base64,([^\"]*)", page_of(tmp_path)))
    assert export(tmp_path, "figures", "mine/costs", "svg").read_bytes() in inside


def test_the_audits_status_is_computed_and_a_missing_cell_is_marked(study, tmp_path):
    edit(study, lambda rows: rows[rows["method"] != "lora"])
    write_report(tmp_path)
    assert "The audit fails for mine" in words(tmp_path)
    assert "1 of 3 cells have no complete result" in words(tmp_path)
    assert [row["Against all"] for row in rows_of(tmp_path, "regime-map")] == ["open"] * 2
    assert "not run" in labels(tmp_path, "mine/seeds")
    assert "incomplete" in labels(tmp_path, "mine/gates")


def test_without_a_map_or_gates_there_are_estimates_and_no_verdicts(tmp_path):
    make(tmp_path / "results/mine", lambda _, method: MEANS[method], TEXTS, seeds=1)
    write_report(tmp_path)
    assert {"+10.0", "+20.0"} <= labels(tmp_path, "mine/map")
    assert "geometry has the best mean score. It beats every other method." in words(tmp_path)
    assert not export(tmp_path, "figures", "mine/seeds", "svg").exists()


def test_freezing_another_study_does_not_make_the_page_unsound_but_an_edit_does(study, tmp_path):
    write_report(tmp_path)
    register(tmp_path / "preregistration/next.lock", "next", TEXTS)
    assert not list(report_problems(tmp_path))
    page = tmp_path / "reports/studies/mine.html"
    page.write_text(page.read_text("utf-8").replace("▲ +20.0", "▲ +30.0"), "utf-8")
    (problem,) = report_problems(tmp_path)
    assert re.search(r"mine.html says .*\+30\.0.* the stores give .*\+20\.0", problem)
    page.unlink()
    assert "studies/mine.html is missing" in next(report_problems(tmp_path))


def test_the_report_says_where_a_study_came_from_and_whether_it_reproduced(finished):
    assert "nothing published" in finished.report.read_text()
    publish([])
    write_report(finished.root)
    assert "computed only once" in finished.report.read_text()
    assert "verdicts agree" not in finished.report.read_text()
    for count, outcome in ((1, "only in part: 5 jobs"), (6, "reproduced: 5 of 5")):
        for path in open_study("small").records()[:count]:
            path.unlink()
        finished.run_in_process()
        assert outcome in finished.report.read_text()

    def ours(rows):
        return rows.eval("method == 'geometry' and metric == 'recovery' and phase == 'final'")

    finished.forge(lambda rows: rows.assign(value=rows["value"] - 3 * ours(rows)))
    page = finished.pages()
    assert "not reproduced: 2 of 5 verdicts agree" in page
    assert "the largest difference in an estimate is 3<" in page
    assert "gate wins in toy: failed here, passed as published" in page

    (finished.folder / layout.METRICS).write_bytes(b"")
    write_report(finished.root)
    page = finished.report.read_text()
    assert "Left out: results/small/metrics.parquet: damaged" in page
    assert ">published</td>" in page
    assert "at the grid's edge: lr" in words(finished.root)


def test_users_names_stay_text_in_the_page_the_figures_and_the_tables(awkward):
    assert not any(tag in page_of(awkward) for tag in ("<script", "<img src=x", "<b>.csv"))
    assert all(text in words(awkward) for text in (NASTY, LONG, "<img src=x onerror=alert(1)>"))
    assert NASTY in labels(awkward, "identifiability/sweeps")
    rows = rows_of(awkward, "identifiability/gates")
    assert {row["Gate"] for row in rows} == {f"'{NASTY}", LONG}
    assert all(row["Regime"].startswith(("'@a/../b", LONG)) for row in rows)
    assert {round(float(row["Lead"]), 6) for row in rows} == {20, -0.2}  # numbers stay numbers
    latex = export(awkward, "tables", "identifiability/scores", "tex").read_text(encoding="utf-8")
    latex = latex.replace(r"\allowbreak{}", "")
    assert r"=cmd$|$$<$script$>$é\$\_\{\#\%" in latex
    assert r"{[}a{]}{*}\textbackslash{}b" in latex


def test_limits_credits_and_studies_not_run_come_from_the_locks(awkward):
    expected = [
        "Every precision but fp32 is emulated",
        "size is confounded with any change of pretraining",
        "cover the adapted layers and the head only",
        "3 in @a/../b",
        "The features of @a/../b are age and <i>.",
        "Pilots scored 7 examples",
        "For loss, lower is better",
        "WikiText-2",
        "<b>.csv, frozen at 0123456789ab",
        "Registered but not run: later.",
    ]
    assert [text for text in expected if text not in words(awkward)] == []


def test_a_users_study_does_not_get_the_programme_by_its_name(awkward, published, tmp_path):
    assert "The idea" not in words(awkward)
    assert "authors" not in words(awkward)
    shutil.copytree(awkward / "results", tmp_path / "results")
    shutil.copytree(published / MARKER.parent, tmp_path / MARKER.parent)
    assert gather(tmp_path).programme is None  # nor by the marker, with nothing published


def test_a_failed_claim_shows_the_comparator_that_ruled_it_out(tmp_path):
    means = MEANS | {"geometry": 0.65}
    claim = gate(comparators=["base", "lora"])
    make(tmp_path / "results/mine", lambda _, method: means[method], TEXTS, gates={"wins": claim})
    (found,) = gather(tmp_path).studies
    decided = deciding.decided(found, found.gates[0])
    assert (decided.row.verdict, decided.row.comparator) == ("failed", "lora")
    assert decided.evidence == found.anchor("texts", "lora")
    assert re.fullmatch(r"p against the claim: <?[\d.]+e-\d+", decided.p_value)
    assert decided.strip.seeds == pytest.approx([-0.05] * 5, abs=0.015)


def test_the_papers_table_sorts_by_the_pooled_mean_and_marks_each_best_set(tmp_path):
    means = {"texts": MEANS, "others": {"base": 0.5, "lora": 0.9, "geometry": 0.7}}
    make(tmp_path / "results/mine", lambda r, m: means[r][m], dict.fromkeys(means, TEXTS["texts"]))
    (table,) = paper_tables(gather(tmp_path).studies[0])
    shown = [[each.text + "*" * each.is_best for each in row] for row in table.rows]
    assert shown == [
        ["lora", "1.2k", "70.0", "90.0*", "80.0"],
        ["geometry", "600", "80.0*", "70.0", "75.0"],
        ["base", "300", "60.0", "50.0", "55.0"],
    ]
    # The noise of 2 × 5 × 50 scores has an SD of 2 points: ±1.96 · 2 / √500, with few seeds more.
    lower, upper = map(float, table.rows[0][-1].note.strip("[]").split(","))
    assert 0.15 <= (upper - lower) / 2 <= 0.35


@pytest.mark.parametrize("sign", [1, -1])
def test_a_wrong_rate_costs_what_the_grid_shows_at_that_distance_from_the_best(sign):
    scores = {0.001: 0.5, 0.003: 0.7, 0.01: 0.75, 0.03: 0.8, 0.1: 0.2}
    found = losses({rate: sign * score for rate, score in scores.items()}, sign)
    assert found == pytest.approx({"10× too low": 0.1, "3× too low": 0.05, "3× too high": 0.6})


def test_a_method_is_defined_with_its_options_and_lora_says_where_it_acts(tmp_path):
    peft = {"kind": "peft", "peft_type": "LORA", "r": 4, "target_modules": "all-linear"}
    make(tmp_path / "results/mine", lambda *_: 0.5, TEXTS, methods=METHODS | {"everywhere": peft})
    plan = gather(tmp_path).studies[0].plan
    assert definitions.method(plan, "everywhere")[1:] == (
        "LoRA: low-rank updates, to every linear layer.",
        "peft_type: LORA, r: 4, target_modules: all-linear",
        "lr: 0.01, 0.1",
    )
    assert "queries and keys only" in definitions.meaning(plan, "lora")


def test_the_answer_counts_only_the_later_of_two_rounds(tmp_path):
    for name in ("first", "second"):
        make(tmp_path / layout.PUBLISHED / name, lambda _, method: MEANS[method], TEXTS, map=MAP)
    (tmp_path / MARKER).parent.mkdir()
    reported = "reported: {study: none, teachers: [], leads: {}}"
    (tmp_path / MARKER).write_text(f"{reported}\nsuperseded: {{first: second, second: absent}}")
    assert [study.name for study in gather(tmp_path).current] == ["second"]


def test_a_cell_that_diverged_is_marked_and_is_not_said_to_be_beaten(tmp_path):
    make(folder := tmp_path / "results/mine", lambda _, method: MEANS[method], TEXTS)
    failed = "method == 'lora' and metric == 'diverged' and phase == 'final'"
    edit(folder, lambda rows: rows.assign(value=rows["value"] + rows.eval(failed)))
    (found,) = gather(tmp_path).studies
    (table,) = paper_tables(found)
    assert [row[0].text for row in table.rows if row[-1].note == "diverged"] == ["lora"]
    assert findings([found]) == [("geometry has the best mean score.", "")]


def test_errors_in_each_data_sets_own_units_get_no_mean(tmp_path):
    regimes = dict.fromkeys("ab", TEXTS["texts"] | {"metrics": ["mse"]})
    make(tmp_path / "results/mine", lambda _, method: MEANS[method], regimes)
    (table,) = paper_tables(gather(tmp_path).studies[0])
    assert table.columns == ["Method", "Parameters", "a (mse)", "b (mse)"]
    assert [row[0].text for row in table.rows] == ["base", "lora", "geometry"]
