"""The project's own report, rendered as in a fresh clone."""

import re
import shutil
from urllib.parse import unquote

import pytest

from geoaft.report.page import write_report
from geoaft.report.regime_map import RegimeMap
from geoaft.report.sources import gather_published
from geoaft.store import layout


def written(root):
    paths = (path for path in (root / "reports").rglob("*.*") if path.suffix != ".log")
    return {path.relative_to(root): path.read_bytes() for path in paths}


@pytest.mark.slow
def test_a_fresh_clone_renders_every_published_study_to_the_same_bytes_on_any_cores(
    clone, tmp_path
):
    first, page = written(clone), (clone / layout.REPORT).read_text(encoding="utf-8")
    names = sorted(folder.name for folder in (clone / layout.PUBLISHED).iterdir())
    assert sorted(path.stem for path in (clone / "reports/studies").iterdir()) == names
    assert f"All {len(names)} studies pass their audit" in page
    assert "Mahalanobis picks key D" in page
    study = (clone / "reports/studies/identifiability.html").read_text(encoding="utf-8")
    assert re.search(r"Reported by the authors.*39\.9 to 41\.7", study, re.S)
    write_report(again := shutil.copytree(clone, tmp_path / "again"), cores=2)
    assert [path for path, content in written(again).items() if content != first[path]] == []


@pytest.mark.parametrize("project", ["awkward", pytest.param("clone", marks=pytest.mark.slow)])
def test_every_link_leads_somewhere_unfolded_and_no_page_asks_for_anything(request, project):
    paths = (request.getfixturevalue(project) / "reports").resolve().rglob("*.html")
    pages = {path: path.read_text(encoding="utf-8") for path in paths}
    unfolded = (re.sub(r"<details>.*?</details>", "", page, flags=re.S) for page in pages.values())
    ids = dict(zip(pages, (re.findall(r' id="(.*?)"', page) for page in unfolded), strict=True))
    for path, page in pages.items():
        assert len(set(ids[path])) == len(ids[path])
        assert not re.search(r'<script|src="(?!data:)|@import|url\(', page)
        for link in set(re.findall(r'<a [^>]*href="(.*?)"', page)):
            file, _, place = unquote(link).partition("#")
            target = (path.parent / file).resolve() if file else path
            assert place in ids[target] if place else target.is_file(), (path, link)


def test_the_published_map_is_mostly_decided_and_no_mark_contradicts_its_interval(published):
    mapped = [study for study in gather_published(published).studies if study.is_mapped]
    lines = [line for study in mapped for line in RegimeMap(study).lines]
    rows = [tile.row for line in lines for tile in line.tiles.values() if tile.registered]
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
    natural = [t.verdict for line in lines if not line.study.synthetic for t in line.tiles.values()]
    assert natural.count("inconclusive") <= 0.15 * len(natural)
