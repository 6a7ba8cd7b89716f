"""A result that has been seen stays, whatever is amended, deleted or published afterwards."""

import csv
import re
import shutil

import pytest

from benchmarks.common import REPOSITORY
from geoaft.errors import InputError
from geoaft.gates.results import read_results
from geoaft.protocol import freezing
from geoaft.store import layout
from geoaft.workflow.auditing import audit_all
from geoaft.workflow.earlier import take_over
from geoaft.workflow.migrating import migrate_all
from geoaft.workflow.publishing import publish
from geoaft.workflow.studies import open_study, select
from tests.projects import cell_records, gate, small_study

BOTH = ["verdict", "exploratory_verdict"]
PUBLISHED = layout.PUBLISHED / "small"


def turned():
    """The small study, with the gate that failed reworded so that it passes."""
    study = small_study()
    study["gates"]["loses"] = gate()
    return study


def rerun(project, study=None):
    if study:
        project.amend(study)
    project.run_in_process()
    assert not [finding for finding in audit_all([]) if finding.problems]
    return project.gates()[BOTH].fillna("").T.to_dict("list")


def test_removing_the_comparator_that_won_changes_no_count_and_publishing_keeps_it(finished):
    study = small_study(gates={"all": gate(method="lora", comparators=["base", "geometry"])})
    study["map"] |= {"method": "lora", "comparators": ["base", "geometry"]}
    finished.start_over(study)
    assert rerun(finished) == {"all": ["failed", ""]}
    publish([])
    seen = (PUBLISHED / layout.METRICS).read_bytes()

    finished.draws_figures = True
    del study["methods"]["geometry"]
    study["gates"]["all"]["comparators"] = study["map"]["comparators"] = ["base"]
    assert rerun(finished, study) == {"all": ["failed", "passed"]}
    page = finished.pages()
    assert "Ruled out: lora beats" in page
    assert "1 failed (exploratory, after amendment: 1 passed)" in page
    with (finished.root / "reports/tables/regime-map.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["Regime"], row["Comparator"]): row for row in csv.DictReader(file)}
    columns = ("Verdict", "Exploratory verdict", "Against all", "Exploratory, against all")
    found = [rows["toy", "geometry"][column] for column in columns]
    assert found == ["worse", "withdrawn", "does not pay", "open"]

    publish([])
    publish([])
    assert [path.read_bytes() for path in PUBLISHED.glob("earlier/*/metrics.parquet")] == [seen]
    assert read_results(PUBLISHED).verdicts()[BOTH].to_numpy().tolist() == [["failed", "passed"]]


@pytest.mark.parametrize("change", ["seeds", "split", "method"])
def test_new_scores_leave_the_first_verdicts_and_estimates_in_place(finished, change):
    before, study = finished.gates(), small_study()
    if change == "seeds":
        study["seeds"]["final"] += [8, 9]
    elif change == "split":
        study["regimes"]["digits"]["splits"] = {"split_seed": 1}
    else:
        study["methods"]["lora"]["rank"] = 2
    assert rerun(finished, study)["real"] == ["passed", "passed"]
    after = finished.gates()
    assert after["estimate"].equals(before["estimate"])
    assert after.loc["real", "exploratory_estimate"] != before.loc["real", "estimate"]
    assert after.loc["wins", "amended"] == (change != "split")


@pytest.mark.parametrize("trace", ["the folder", "the lock", "the cells", "the published result"])
def test_any_one_trace_of_a_seen_result_keeps_it(finished, trace):
    if trace == "the cells":  # an interrupted run
        for name in layout.EVIDENCE:
            (finished.folder / name).unlink()
    if trace == "the published result":
        publish([])
        shutil.rmtree(finished.folder)
    if trace == "the lock":
        finished.amend(turned())
        shutil.rmtree(finished.folder)
    else:  # amended where no result could be seen
        freezing.amend(finished.write(turned()), "a test")
    take_over(open_study("small"))
    found = rerun(finished)
    assert found == {"loses": ["failed", "passed"], "real": ["passed", ""], "wins": ["passed", ""]}


def test_an_amendment_before_any_test_score_changes_the_protocol_outright(finished):
    shutil.rmtree(finished.folder)
    assert rerun(finished, turned())["loses"] == ["passed", ""]
    assert finished.gates()["amended"].to_dict() == {"loses": True, "real": False, "wins": False}


def test_renaming_a_gate_registers_nothing_and_changing_it_back_hides_nothing(finished):
    study = small_study()
    study["gates"]["renamed"], finished.draws_figures = gate(), True
    del study["gates"]["loses"], study["gates"]["real"], study["regimes"]["digits"]
    assert rerun(finished, study) == {
        "loses": ["failed", "withdrawn"],
        "real": ["passed", "withdrawn"],
        "renamed": ["exploratory", "passed"],
        "wins": ["passed", ""],
    }
    assert len(re.findall("Shown:|Ruled out:", finished.report.read_text("utf-8"))) == 3
    assert rerun(finished, small_study())["loses"] == ["failed", "failed"]


def test_a_map_that_gains_a_comparator_or_a_regime_keeps_its_registered_rows(finished):
    study = small_study()
    finished.draws_figures = True
    study["map"]["comparators"].append("base")
    study["regimes"]["more"] = study["regimes"]["toy"] | {"steps": 2}
    rerun(finished, study)
    cells = finished.results().map.set_index(["regime", "comparator"])
    assert cells.loc["toy", "verdict"].to_dict() == {
        "lora": "geometry better",
        "base": "exploratory",
    }
    assert set(cells.loc["toy", "row_verdict"]) == {"pays"}
    assert set(cells.loc["more", "row_verdict"]) == {"exploratory"}
    assert "with a known answer, it wins in toy." in finished.pages()


@pytest.mark.parametrize(
    ("margin", "verdicts"), [(0.05, ["passed", ""]), (0.1, ["incomplete", "passed"])]
)
def test_repairing_a_cell_that_never_scored_decides_its_gate_if_nothing_else_moves(
    finished, margin, verdicts
):
    for regime in ("toy", "digits"):
        cell_records()[regime, "lora"].unlink()
    finished.collect()
    study = small_study()
    study["methods"]["lora"]["rank"] = 2
    study["gates"]["wins"]["margin"] = margin
    assert rerun(finished, study)["wins"] == verdicts


@pytest.mark.parametrize("left", ["results", "published", "cells"])
def test_a_new_lock_neither_adopts_nor_overwrites_results(finished, left):
    if left == "published":
        publish([])
        shutil.rmtree(finished.folder)
    for name in layout.EVIDENCE if left == "cells" else ():
        (finished.folder / name).unlink()
    finished.lock.unlink()
    ways_out = r"another lock.*`cp results\S+ \S*preregistration/small.lock`.*amend.*new name"
    with pytest.raises(InputError, match=ways_out):
        finished.freeze(turned())
    assert not finished.lock.exists()
    freezing.freeze(finished.file)  # as if on another machine
    for action in (lambda: select([]), finished.collect):
        with pytest.raises(InputError, match=ways_out):
            action()
    finished.lock.unlink()
    finished.freeze(small_study())  # the same protocol is the same study


def test_publishing_another_computation_keeps_the_one_before(finished):
    publish([])
    first = (PUBLISHED / layout.METRICS).read_bytes()
    finished.forge(lambda rows: rows.assign(value=rows["value"] + 1e-9 * (rows["split"] == "test")))
    publish([])
    assert (PUBLISHED / "earlier/1" / layout.METRICS).read_bytes() == first
    assert read_results(PUBLISHED).gates["exploratory_verdict"].isna().all()


def test_an_edited_earlier_result_is_caught(finished):
    rerun(finished, turned())
    shutil.copy(finished.lock, finished.folder / "earlier/1" / layout.LOCK)
    assert "earlier results" in [finding.check for finding in audit_all([]) if finding.problems]


def test_a_format_1_result_is_read_under_todays_rules_and_migrates_to_the_same(project):
    """Its lock withdrew a gate that had failed, and raised another's margin."""
    folder = shutil.copytree(REPOSITORY / "tests/fixtures/format_1", project.folder)
    metrics, before = (folder / layout.METRICS).read_bytes(), read_results(folder)
    row = before.verdicts().set_index("gate").loc["loses", [*BOTH, "stored_verdict"]]
    assert row.tolist() == ["failed", "withdrawn", "invalid"]
    assert [changed for _, changed in migrate_all([])] == [1]
    assert list(migrate_all([])) == []
    after = read_results(folder)
    assert after.gates.equals(before.gates) and after.map.equals(before.map)
    assert (folder / layout.METRICS).read_bytes() == metrics
    assert not [finding for finding in audit_all([]) if finding.problems]
