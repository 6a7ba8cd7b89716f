"""reports/index.html, as a function of the result folders and nothing else."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from geoaft import files
from geoaft.gates.audit import Finding
from geoaft.report import claims, criteria, growth, limits, measurements, numbers, pooled, regimes
from geoaft.report.exports import Exports, replace_exports
from geoaft.report.findings import findings
from geoaft.report.programme import read_illustration
from geoaft.report.regime_map import SHADES, RegimeMap
from geoaft.report.sources import Sources, gather
from geoaft.report.summaries import tally
from geoaft.store import layout

_PICTURE = r'(?<=src="data:image/svg\+xml;base64,)[^"]*'  # users' quotes are escaped
# Pictures, and the list of studies not yet run: freezing one must not make the results unsound.
_NOT_COMPARED = re.compile(rf'{_PICTURE}|(?<=<aside id="not-run">).*?(?=</aside>)', re.S)


def write_report(project: Path, cores: int = 1) -> Sources:
    report, sources, exports = project / layout.REPORT, gather(project), Exports()
    page = _render(project, sources, exports)
    contents, pictures = exports.contents(cores)
    replace_exports(layout.contents_of_report(project), contents)
    page = re.sub(_PICTURE, lambda number: b64encode(pictures[int(number[0])]).decode(), page)
    files.write(report, page.encode())
    return sources


def report_problems(project: Path, audited: Sequence[Finding] = ()) -> Iterator[str]:
    """The first line of the report that today's stores would not give."""
    pages = (
        (project / layout.REPORT).read_text(encoding="utf-8", errors="replace"),
        _render(project, gather(project, audited), Exports()),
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
    modules = (claims, criteria, growth, limits, measurements, numbers, pooled, regimes)
    environment.globals |= {module.__name__.rpartition(".")[2]: module for module in modules}
    environment.globals |= {"exports": exports, "shades": SHADES, "tally": tally}
    found = RegimeMap.of(sources.studies)
    return environment.get_template("index.html").render(
        sources=sources,
        studies=sources.studies,
        programme=sources.programme,
        illustration=read_illustration(project) if sources.programme else None,
        regime_map=found,
        findings=findings(sources.studies, found),
    )
