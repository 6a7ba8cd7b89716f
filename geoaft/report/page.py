"""The pages in reports/, as a function of the result folders and nothing else."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module
from itertools import zip_longest
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from geoaft import files
from geoaft.gates.audit import Finding
from geoaft.report.exports import Exports, replace_exports
from geoaft.report.programme import read_illustration
from geoaft.report.sources import Sources, gather
from geoaft.store import layout

_FOR_TEMPLATES = (
    "claims criteria curves deciding definitions findings limits measurements numbers overview "
    "paper_tables pooled regime_map regimes registration strips summaries tuning"
)
_FIGURE = r"<!--figure (\d+) (.*?)-->"  # a user's < is escaped
# Pictures, and the list of studies not yet run: freezing one must not make the results unsound.
_NOT_COMPARED = re.compile(
    r'<!--shown-->.*?(?=<!--end-->)|(?<=<aside id="not-run">).*?(?=</aside>)', re.S
)
_inherited: list[Callable[[], dict[str, bytes]]] = []
"""In a fork: the pages to make, which would be slow to send."""


class _Page(NamedTuple):
    path: str
    """Within reports/."""
    template: str
    context: dict[str, Any]

    @property
    def root(self) -> str:
        return "../" * self.path.count("/")

    def render(self, exports: Exports) -> str:
        """A figure is only a mark, for its pictures to fill."""
        template = _environment().get_template(self.template)
        return template.render(self.context, exports=exports, root=self.root)

    def files(self) -> dict[str, bytes]:
        """The page, and its figures and tables, by their paths within reports/."""
        page = self.render(exports := Exports())
        figures, show = exports.draw(), _environment().get_template("pictures.html").render

        def fill(mark: re.Match[str]) -> str:
            pictures = show(pictures=figures[int(mark[1])], alt=mark[2], root=self.root)
            return f"{mark[0]}<!--shown-->{pictures}"

        return {self.path: re.sub(_FIGURE, fill, page).encode()} | exports.contents(figures)


def write_report(project: Path, cores: int = 1) -> Sources:
    sources = gather(project)
    overview, *others = _pages(project, sources)
    # The overview goes first, so that the forks inherit what it derives from every store.
    contents = overview.files()
    for each in _in_parallel([page.files for page in others], cores):
        contents |= each
    index = contents.pop(overview.path)
    replace_exports(layout.contents_of_report(project), contents)
    files.write(project / layout.REPORT, index)
    return sources


def report_problems(project: Path, audited: Sequence[Finding] = ()) -> Iterator[str]:
    """The first line of the report that today's stores would not give."""
    for page in _pages(project, gather(project, audited)):
        path, problem = project / layout.REPORT.parent / page.path, "is missing"
        if path.exists():
            found = path.read_text(encoding="utf-8", errors="replace")
            problem = _difference(found, page.render(Exports()))
        if problem:
            yield (
                f"{page.path} {problem}; "
                "if it is only out of date, run `snakemake --cores 1 report`"
            )
            return


def _pages(project: Path, sources: Sources) -> Iterator[_Page]:
    illustration = read_illustration(project) if sources.programme else None
    yield _Page(
        layout.REPORT.name, "index.html", {"sources": sources, "illustration": illustration}
    )
    for study in sorted(sources.studies, key=lambda each: -len(each.plan.pairs())):
        yield _Page(
            f"studies/{study.name}.html", "study.html", {"sources": sources, "study": study}
        )


def _in_parallel(work: list[Callable[[], dict[str, bytes]]], cores: int) -> list[dict[str, bytes]]:
    if (workers := min(cores, len(work))) < 2 or sys.platform != "linux":  # where forks are safe
        return [each() for each in work]
    with ProcessPoolExecutor(workers, get_context("fork"), _inherited.extend, (work,)) as pool:
        return list(pool.map(_do_inherited, range(len(work))))


def _do_inherited(number: int) -> dict[str, bytes]:
    return _inherited[number]()


def _difference(*pages: str) -> str:
    found, expected = (_NOT_COMPARED.sub("", page).splitlines() for page in pages)
    pairs = zip_longest(found, expected, fillvalue="")
    if not (pair := next((pair for pair in pairs if pair[0] != pair[1]), None)):
        return ""
    texts = [re.sub(r"(\s*<[^>]*>)+\s*", " ", line).strip() for line in pair]
    shown, wanted = texts if texts[0] != texts[1] else pair
    start = max(0, next(n for n, (a, b) in enumerate(zip_longest(shown, wanted)) if a != b) - 60)
    return f"says {shown[start:][:120]!r}, where the stores give {wanted[start:][:120]!r}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("geoaft.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    modules = _FOR_TEMPLATES.split()
    environment.globals |= {name: import_module(f"geoaft.report.{name}") for name in modules}
    return environment
