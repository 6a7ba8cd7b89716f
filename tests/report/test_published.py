"""The project's own report, rendered as in a fresh clone, and opened in a browser."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.common import copy_workflow
from geoaft.report.page import write_report
from geoaft.report.regime_map import RegimeMap
from geoaft.report.sources import gather_published
from geoaft.store import layout
from tests.projects import Project

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# Labels that cross each other or the edge. A box is taller than its letters, hence the inset of 2.
CLASHES = """() => {
  const edge = document.documentElement.getBoundingClientRect(), found = [], before = [];
  for (const label of document.querySelectorAll("text")) {
    const a = label.getBoundingClientRect();
    if (a.left < edge.left || a.right > edge.right || a.top < edge.top || a.bottom > edge.bottom)
      found.push([label.textContent]);
    for (const [other, b] of before)
      if (a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom)
        found.push([label.textContent, other]);
    before.push([label.textContent, a]);
  }
  return found;
}"""


def written(root):
    paths = (path for path in (root / "reports").rglob("*.*") if path.suffix != ".log")
    return {path: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def clone(published):
    copy_workflow(published)
    assert "training" not in Project(published).snakemake("report", cores=1)
    return published


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.mark.slow
def test_a_fresh_clone_renders_every_published_study_to_the_same_bytes_on_any_cores(clone):
    first, page = written(clone), (clone / layout.REPORT).read_text(encoding="utf-8")
    names = [folder.name for folder in (clone / layout.PUBLISHED).iterdir()]
    assert sorted(re.findall(r'id="study-(.*?)"', page)) == sorted(names)
    assert f"sound, on {len(names)} stores" in page
    assert "Mahalanobis picks key D" in page
    assert re.search(r"Reported by the authors.*39\.9 to 41\.7", page, re.S)
    assert len(page.encode()) < 5e6
    write_report(clone, cores=2)
    assert [path for path, content in written(clone).items() if content != first[path]] == []


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("project_name", [pytest.param("clone", marks=pytest.mark.slow), "awkward"])
def test_the_page_works_in_a_browser(request, browser, project_name, width):
    report = request.getfixturevalue(project_name) / layout.REPORT
    page, faults, asked = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda sent: asked.append(sent.url))
    page.goto(report.as_uri())
    assert faults == []
    assert [url for url in asked if not url.startswith("data:")] == [report.as_uri()]
    assert page.evaluate("[...document.images].every(each => each.naturalWidth && each.alt)")

    for link in ((cells := page.locator(".map td:not(.all) a")).first, cells.last):
        comparator, meaning = link.get_attribute("title").rsplit(": ", 1)
        verdict = meaning.split("; ")[0]
        link.click()
        evidence = page.locator(":target")
        expect(evidence).to_be_in_viewport()
        assert {comparator, verdict} <= set(evidence.locator("td").all_text_contents())

    links = page.evaluate("[...document.links].map(each => each.getAttribute('href'))")
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(each => '#' + each.id)")
    assert len(set(ids)) == len(ids)
    assert [link for link in set(links) - set(ids) if not (report.parent / link).is_file()] == []

    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


@pytest.mark.parametrize("project_name", ["clone", "awkward"])
def test_no_label_of_a_figure_overlaps_or_is_cut_off(request, browser, project_name):
    folder, page, clashes = request.getfixturevalue(project_name), browser.new_page(), {}
    for figure in (folder / "reports/figures").rglob("*.svg"):
        page.goto(figure.as_uri())
        clashes[figure] = page.evaluate(CLASHES)
    assert len(clashes) >= 6
    assert {figure: found for figure, found in clashes.items() if found} == {}


def test_the_published_map_is_mostly_decided_and_no_mark_contradicts_its_interval(published):
    mapped = [study for study in gather_published(published).studies if study.is_mapped]
    lines = RegimeMap.of(mapped).lines
    rows = [tile.row for line in lines for tile in line.tiles if tile.registered]
    for row in rows:
        low, high, margin = row.lower, row.upper, row.margin
        holds = {
            "geometry better": low > margin,
            "comparator better": high < -margin,
            "equivalent": -margin < low <= high < margin,
            "no better": low <= -margin <= high < margin,
            "no worse": -margin < low <= margin <= high,
            "inconclusive": not (low > -margin or high < margin),
        }
        assert holds[row.verdict], row
    natural = [t.verdict for line in lines if not line.synthetic for t in line.tiles]
    assert natural.count("inconclusive") <= 0.15 * len(natural)
