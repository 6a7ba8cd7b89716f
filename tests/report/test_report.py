import shutil
from xml.etree import ElementTree

from geoaft.report.page import write_report
from geoaft.store import layout
from geoaft.workflow.publishing import publish
from tests.projects import TOY, gate, small_study


def test_the_report_gives_the_stores_numbers_and_the_same_bytes_twice(finished):
    page, rows = finished.report.read_text(), finished.results().store.rows
    recovery = rows.query("phase == 'final' and method == 'lora' and metric == 'recovery'")["value"]
    assert f">{100 * recovery.mean():.2f} <span" in page
    assert "2 passed, 1 failed" in page
    assert "at the grid's edge: lr" in page
    write_report(finished.root)
    assert finished.report.read_text() == page


def test_the_report_says_where_a_study_came_from_and_whether_it_reproduced(finished):
    assert "nothing published" in finished.report.read_text()
    publish([])
    (study,) = write_report(finished.root).studies
    assert str(study.reproduction).startswith("reproduced: 5 of 5 verdicts agree")
    assert study.reproduction.largest_difference == 0

    def ours(rows):
        return rows.eval("method == 'geometry' and metric == 'recovery' and phase == 'final'")

    finished.forge(lambda rows: rows.assign(value=rows["value"] - 3 * ours(rows)))
    page = finished.report.read_text()
    assert "not reproduced: 2 of 5 verdicts agree" in page
    assert "the largest difference in an estimate is 3<" in page
    assert "gate wins in toy: failed here, passed as published" in page

    shutil.rmtree(finished.folder)
    write_report(finished.root)
    assert "<td>published</td>" in finished.report.read_text()
    assert "this run" not in finished.report.read_text()


def test_a_damaged_result_is_named_and_the_rest_still_renders(finished):
    publish([])
    (finished.folder / layout.METRICS).write_bytes(b"")
    write_report(finished.root)
    assert "Left out: results/small/metrics.parquet: damaged" in finished.report.read_text()
    assert "Registered gates" in finished.report.read_text()


def test_users_names_stay_text_in_the_page_and_its_figures(project):
    name, regime = "<script>$é_{$", "a/../b; $(c) 'd'"
    study = small_study(question="<b>?", regimes={regime: TOY | {"steps": 2}}, map=None)
    study["methods"][name] = study["methods"].pop("geometry")
    project.freeze(study | {"gates": {"<i>": gate(method=name, regime=regime)}})
    project.run_in_process()
    page = project.report.read_text()
    assert "&lt;script&gt;$é_{$" in page
    assert not any(tag in page for tag in ("<script", "<b>?", "<i>"))
    figure = ElementTree.parse(project.root / "reports/figures/small-scores-1.svg")
    assert {name, regime} <= set(figure.getroot().itertext())
    assert all(
        path.name.replace("-", "").removesuffix(".json").replace("_", "").isalnum()
        for path in (project.folder / "cells").iterdir()
    )
