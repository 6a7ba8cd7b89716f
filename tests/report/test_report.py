import csv
import re
import shutil
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import pytest

from geoaft.report.page import report_problems, write_report
from geoaft.report.programme import MARKER
from geoaft.report.sources import gather
from geoaft.store import layout
from geoaft.workflow.publishing import publish
from geoaft.workflow.studies import open_study
from tests.report.made_up import LONG, NASTY, edit, gate, make, register

TEXTS = {"texts": {"task": "classification"}}
MAP = {"method": "geometry", "comparators": ["base", "lora"], "margin": 0.02}
MEANS = {"base": 0.6, "lora": 0.7, "geometry": 0.8}


def page_of(root):
    return (root / layout.REPORT).read_text(encoding="utf-8")


def words(root):
    return unescape(" ".join(re.sub(r"<[^>]*>", " ", page_of(root)).split()))


def rows_of(root, name):
    with (root / f"reports/tables/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def labels(root, name):
    return {
        text.strip()
        for text in ElementTree.parse(root / f"reports/figures/{name}.svg").getroot().itertext()
    }


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "results/mine"
    make(folder, lambda _, method: MEANS[method], TEXTS, map=MAP, gates={"wins": gate()})
    return folder


def test_text_table_and_figure_follow_one_stored_value(study, tmp_path):
    write_report(tmp_path)
    assert "beats every comparator in 1 of 1 regime (texts)" in words(tmp_path)
    assert "+10.0 points of accuracy" in words(tmp_path)
    assert {"+10.00", "passed"} <= labels(tmp_path, "mine/gates")
    assert "▲ +10.0*" in labels(tmp_path, "regime-map")

    # One of 5 × 50 scores: 50 more there is 20 points more in the mean.
    one = "method == 'lora' and split == 'test' and seed == 0 and example == 0"
    edit(study, lambda rows: rows.assign(value=rows["value"] + 50 * rows.eval(one).fillna(False)))
    write_report(tmp_path)
    assert "not shown to beat every comparator in the one regime" in words(tmp_path)
    assert "80.00 60.00 90.00" in words(tmp_path)
    assert float(rows_of(tmp_path, "mine/scores")[0]["lora"]) == pytest.approx(90)
    assert "$-$10.00" in (tmp_path / "reports/tables/mine/gates.tex").read_text()
    assert {"−10.00", "inconclusive"} <= labels(tmp_path, "mine/gates")
    assert "? −10.0" in labels(tmp_path, "regime-map")
    inside = map(b64decode, re.findall(r"base64,([^\"]*)", page_of(tmp_path)))
    assert (tmp_path / "reports/figures/mine/gates.svg").read_bytes() in inside


def test_the_audits_status_is_computed_and_a_missing_cell_is_marked(study, tmp_path):
    edit(study, lambda rows: rows[rows["method"] != "lora"])
    write_report(tmp_path)
    assert "Audit not sound: mine" in words(tmp_path)
    assert "1 of 3 cells have no complete result" in words(tmp_path)
    assert [row["Against all"] for row in rows_of(tmp_path, "regime-map")] == ["open"] * 2
    assert "not run" in labels(tmp_path, "mine/seeds")
    assert "incomplete" in labels(tmp_path, "mine/gates")


def test_without_a_map_or_gates_there_are_estimates_and_no_verdicts(tmp_path):
    make(tmp_path / "results/mine", lambda _, method: MEANS[method], TEXTS, seeds=1)
    write_report(tmp_path)
    assert {"+10.0", "+20.0"} <= labels(tmp_path, "regime-map")
    assert "estimates and no verdicts" in words(tmp_path)


def test_freezing_another_study_does_not_make_the_page_unsound_but_an_edit_does(study, tmp_path):
    write_report(tmp_path)
    register(tmp_path / "preregistration/next.lock", "next", TEXTS)
    assert not list(report_problems(tmp_path))
    page = page_of(tmp_path).replace("▲ +20.0", "▲ +30.0")
    (tmp_path / layout.REPORT).write_text(page, encoding="utf-8")
    (problem,) = report_problems(tmp_path)
    assert re.search(r"says .*\+30\.0.* the stores give .*\+20\.0", problem)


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
    page = finished.report.read_text()
    assert "not reproduced: 2 of 5 verdicts agree" in page
    assert "the largest difference in an estimate is 3<" in page
    assert "gate wins in toy: failed here, passed as published" in page

    (finished.folder / layout.METRICS).write_bytes(b"")
    write_report(finished.root)
    page = finished.report.read_text()
    assert "Left out: results/small/metrics.parquet: damaged" in page
    assert "<td>published</td>" in page
    assert "at the grid's edge: lr" in words(finished.root)


def test_users_names_stay_text_in_the_page_the_figures_and_the_tables(awkward):
    assert not any(tag in page_of(awkward) for tag in ("<script", "<img src=x", "<b>.csv"))
    assert all(text in words(awkward) for text in (NASTY, LONG, "<img src=x onerror=alert(1)>"))
    assert NASTY in labels(awkward, "identifiability/sweeps")
    rows = rows_of(awkward, "identifiability/gates")
    assert {row["Gate"] for row in rows} == {f"'{NASTY}", LONG}
    assert all(row["Regime"].startswith(("'@a/../b", LONG)) for row in rows)
    assert {round(float(row["Lead"]), 6) for row in rows} == {20, -0.2}  # numbers stay numbers
    latex = (awkward / "reports/tables/identifiability/scores.tex").read_text(encoding="utf-8")
    assert r"=cmd$|$$<$script$>$é\$\_\{\#\%" in latex
    assert r"{[}a{]}{*}\textbackslash{}b" in latex


def test_limits_credits_and_studies_not_run_come_from_the_locks(awkward):
    expected = [
        "Every precision but fp32 is emulated",
        "size is confounded with its pretraining",
        "cover the adapted layers and the head only",
        "3 in @a/../b",
        "The features of @a/../b are age and <i>.",
        "Pilots scored 7 examples",
        "For loss, lower is better",
        "WikiText-2",
        "<b>.csv, frozen at 0123456789ab",
        "Registered but not run later.",
    ]
    assert [text for text in expected if text not in words(awkward)] == []


def test_a_users_study_does_not_get_the_programme_by_its_name(awkward, published, tmp_path):
    assert "The idea in two pictures" not in words(awkward)
    assert "authors" not in words(awkward)
    shutil.copytree(awkward / "results", tmp_path / "results")
    shutil.copytree(published / MARKER.parent, tmp_path / MARKER.parent)
    assert gather(tmp_path).programme is None  # nor by the marker, with nothing published
