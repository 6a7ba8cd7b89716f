"""reports/index.html, as a function of the result folders and nothing else."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from geoaft import files
from geoaft.report import claims, criteria, growth, limits, measurements, numbers, regimes
from geoaft.report.findings import findings
from geoaft.report.programme import read_illustration
from geoaft.report.regime_map import SHADES, RegimeMap
from geoaft.report.sources import Sources, gather
from geoaft.report.table import Table
from geoaft.store import layout

# Pictures, and the list of studies not yet run: freezing one must not make the results unsound.
_NOT_COMPARED = re.compile(
    r'(?<=src="data:image/svg\+xml;base64,)[^"]*|(?<=<aside id="not-run">).*?(?=</aside>)', re.S
)


@dataclass(frozen=True)
class Exports:
    """Writes each figure and table beside the page as the page asks for it, if given a folder."""

    folder: Path | None

    def figure(self, place: str, name: str, *subject: Any) -> str:
        """The SVG, in base64."""
        if self.folder is None:
            return ""
        from geoaft.report.figures.catalogue import draw  # the audit needs no matplotlib

        drawn = draw(name, *subject)
        for suffix, content in drawn.items():
            files.write(self.folder / "figures" / place / f"{name}.{suffix}", content)
        return b64encode(drawn["svg"]).decode()

    def table(self, place: str, table: Table) -> None:
        if self.folder is not None:
            files.write(self.folder / "tables" / place / f"{table.name}.csv", table.csv())
            files.write(self.folder / "tables" / place / f"{table.name}.tex", table.latex())


def write_report(project: Path) -> Sources:
    report, sources = project / layout.REPORT, gather(project)
    files.write(report, _render(project, sources, Exports(report.parent)).encode())
    return sources


def report_problems(project: Path) -> Iterator[str]:
    """The first line of the report that today's stores would not give."""
    pages = (
        (project / layout.REPORT).read_text(encoding="utf-8", errors="replace"),
        _render(project, gather(project), Exports(None)),
    )
    found, expected = (_NOT_COMPARED.sub("", page).splitlines() for page in pages)
    pairs = zip_longest(found, expected, fillvalue="")
    for pair in (pair for pair in pairs if pair[0] != pair[1]):
        texts = [re.sub(r"(\s*<[^>]*>)+\s*", " ", line).strip() for line in pair]
        shown, wanted = texts if texts[0] != texts[1] else pair
        start = max(
            0, next(n for n, (a, b) in enumerate(zip_longest(shown, wanted)) if a != b) - 60
        )
        yield (
            f"it says {shown[start:][:120]!r}, where the stores give {wanted[start:][:120]!r}; "
            "if it is only out of date, run `snakemake --cores 1 report`"
        )
        return


def _render(project: Path, sources: Sources, exports: Exports) -> str:
    environment = Environment(
        loader=PackageLoader("geoaft.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    modules = (claims, criteria, growth, limits, measurements, numbers, regimes)
    environment.globals |= {module.__name__.rpartition(".")[2]: module for module in modules}
    environment.globals |= {"exports": exports, "shades": SHADES}
    found = RegimeMap.of(sources.studies)
    return environment.get_template("index.html").render(
        sources=sources,
        studies=sources.studies,
        programme=sources.programme,
        illustration=read_illustration(project) if sources.programme else None,
        regime_map=found,
        findings=findings(sources.studies, found),
    )
