import re
import shutil
from xml.etree import ElementTree

import pytest

from benchmarks.common import REPOSITORY
from geoaft.errors import InputError
from geoaft.report.documents import MAP, PAGES, documents
from geoaft.store import layout
from tests.report.made_up import make

HINT = "run `python -m geoaft.report.documents`"


def meaning(svg):
    """Its words and fills in order. Positions can move with the version of a font library."""
    texts = [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    return texts, re.findall(rb"fill: ?(#\w+)", svg)


def test_the_readme_and_the_results_page_are_what_the_published_stores_give():
    expected = documents(REPOSITORY)
    for page in PAGES:
        assert (REPOSITORY / page).read_text(encoding="utf-8") == expected[page].decode(), HINT
    pictures = REPOSITORY.glob(f"{MAP.parent}/{MAP.stem}*.svg")
    assert {path.relative_to(REPOSITORY): meaning(path.read_bytes()) for path in pictures} == {
        path: meaning(content) for path, content in expected.items() if path not in PAGES
    }, HINT


def test_a_new_study_is_added_and_the_prose_and_local_runs_are_left_alone(tmp_path):
    (tmp_path / "docs").mkdir()
    marker = "<!-- generated: {} -->\nstale\n<!-- end -->\n"
    (tmp_path / PAGES[0]).write_text(f"Before\n{marker.format('findings')}After\n")
    (tmp_path / PAGES[1]).write_text(marker.format("other studies"))
    make(
        tmp_path / layout.PUBLISHED / "new",
        lambda _, method: 0.75 if method == "geometry" else 0.5,
        {"a|b": {"task": "classification"}},
        map={"method": "geometry", "comparators": ["lora"], "margin": 0.02},
    )
    shutil.copytree(tmp_path / layout.PUBLISHED / "new", tmp_path / "results/local")
    readme, results, picture = (content.decode() for content in documents(tmp_path).values())
    assert re.fullmatch(
        r"Before\n.*beat every comparator in a.*<!-- end -->\nAfter\n", readme, re.S
    )
    assert r"| a\|b | **75.00** | 50.00 | 50.00 |" in results
    assert "yes: +25.0*" in meaning(picture.encode())[0]
    assert not re.search("stale|local", readme + results)

    (tmp_path / PAGES[1]).write_text(marker.format("study newt"))
    with pytest.raises(InputError, match=r"results\.md: .*did you mean 'study new'"):
        documents(tmp_path)
