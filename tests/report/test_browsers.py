"""The pages and figures as a reader meets them, on a desktop and on a phone."""

import pytest

from tests.report import browsers

SLOW = pytest.mark.slow
PROJECTS = pytest.mark.parametrize("project", ["awkward", pytest.param("clone", marks=SLOW)])
WIDTHS = pytest.mark.parametrize("width", [1280, 390])

# What lies at a point of an element, if that is not the element.
COVERED = """const covered = (each, box = each.getClientRects()[0]) => {
  const top = document.elementFromPoint(Math.min(box.right, innerWidth) - Math.min(8, box.width / 2), box.top + Math.min(8, box.height / 2));
  return !(each.contains(top) || (top && top.contains(each) && top.matches("td, th")));
};"""  # noqa: E501
CLIPPED = """() => {
  document.querySelectorAll("details").forEach(each => each.open = true);
  const wide = each => each.scrollWidth > each.clientWidth + 1;
  const text = each => each.textContent.trim().slice(0, 40);
  return {
    page: wide(document.documentElement),
    cells: [...document.querySelectorAll("td, th")].filter(wide).map(text),
    scrolling: [...document.querySelectorAll(".scroll")].filter(wide).map(text),
    maps: [...document.querySelectorAll(".reflow")].filter(each => each.getBoundingClientRect().right > innerWidth).length,
    broken: [...document.images].filter(each => !(each.naturalWidth && each.alt)).length,
  };
}"""  # noqa: E501
HIDDEN_LABELS = f"""() => {{ {COVERED}
  const hidden = [];
  for (const table of document.querySelectorAll("table")) {{
    if (!table.checkVisibility()) continue;
    const row = table.rows[table.rows.length - 1], holder = table.parentElement;
    (holder.matches(".scroll") ? holder : row).scrollIntoView({{block: "end"}});
    holder.scrollTo(holder.scrollWidth, holder.scrollHeight);
    const cell = [...row.cells].findLast(each => each.checkVisibility() && each.textContent.trim());
    const heading = table.tHead.checkVisibility() && [...table.tHead.rows[0].cells].findLast(each => each.textContent);
    const labelled = heading ? !covered(heading) : cell.matches("th") || getComputedStyle(cell, "::before").content.length > 4;
    if (covered(row.cells[0]) || !labelled) hidden.push([labelled, row.textContent.trim().slice(0, 60)]);
  }}
  return hidden;
}}"""  # noqa: E501
FOCUS = f"""() => {{ {COVERED}
  const each = document.activeElement, style = getComputedStyle(each);
  return {{
    text: each.textContent.trim().slice(0, 40),
    seen: style.outlineStyle != "none" && parseFloat(style.outlineWidth) > 0 && !covered(each),
    in_map: Boolean(each.closest("#map table")),
  }};
}}"""
FOLLOW = f"""async () => {{ {COVERED}
  const links = [...document.querySelectorAll("a.tile, .decided a")], lost = [];
  const some = links.filter((_, place) => place % Math.ceil(links.length / 6) == 0);
  for (const link of some) {{
    link.click();
    await new Promise(done => setTimeout(() => requestAnimationFrame(done), 30));
    const row = document.querySelector(":target"), name = link.parentElement.dataset.label ?? link.textContent;
    const label = row?.cells[0], whole = label?.querySelector("[title]")?.title ?? label?.textContent;
    if (!row || covered(label) || ![whole, "Wins?"].includes(name)) lost.push(name);
  }}
  return {{lost, followed: some.length}};
}}"""  # noqa: E501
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


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=SLOW)])
def browser(request, tmp_path_factory):
    with getattr(browsers, request.param)(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def reports(request, project):
    return request.getfixturevalue(project) / "reports"


@WIDTHS
@PROJECTS
def test_nothing_is_clipped_labels_stay_in_view_and_links_reach_their_evidence(
    browser, reports, project, width
):
    followed = 0
    for page in sorted(reports.rglob("*.html")):
        browser.open(page.as_uri(), width)
        found = browser.run(FOLLOW)
        assert found["lost"] == [], page
        followed += found["followed"]
        clipped = browser.run(CLIPPED)
        if width < 1280 or project == "awkward":  # a wide table may then scroll under its labels
            del clipped["scrolling"]
        assert {name: each for name, each in clipped.items() if each} == {}, page
        assert browser.run(HIDDEN_LABELS) == [], page
    assert followed


@WIDTHS
@PROJECTS
def test_focus_is_always_in_sight_and_one_key_skips_the_map(browser, reports, width):
    for page in (reports / "index.html", reports / "studies/identifiability.html"):
        browser.open(page.as_uri(), width)
        browser.run("() => document.querySelector('.skip').focus()")
        for _ in range(12):
            browser.press("Tab")
            assert (focus := browser.run(FOCUS))["seen"], (page, focus)
        browser.run("() => document.querySelector('.skip').focus()")
        browser.press("Enter")
        browser.press("Tab")
        focus = browser.run(FOCUS)
        assert (focus["seen"], focus["in_map"], focus["text"][:3] in "SVG CSV") == (
            True,
            False,
            True,
        )


@SLOW
def test_the_overview_is_five_screens_and_the_first_holds_the_question_and_answer(browser, clone):
    browser.open((clone / "reports/index.html").as_uri(), 1280)
    bottom = "() => document.querySelector('{}').getBoundingClientRect().bottom"
    assert browser.run(bottom.format(".answer")) <= browsers.HEIGHT
    assert browser.run(bottom.format("html")) <= 5 * browsers.HEIGHT


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
@PROJECTS
def test_no_label_of_a_figure_overlaps_or_is_cut_off(browser, reports):
    clashes = {}
    for figure in (reports / "figures").rglob("*.svg"):
        browser.page.goto(figure.as_uri())
        clashes[figure.name] = browser.run(CLASHES)
    assert len(clashes) >= 6
    assert {figure: found for figure, found in clashes.items() if found} == {}
