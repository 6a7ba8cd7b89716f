"""reports/index.html, as a function of the result folders and nothing else."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from geoaft import files
from geoaft.errors import InputError
from geoaft.gates.reproduction import reproduction
from geoaft.gates.results import Results, read_results
from geoaft.report import numbers
from geoaft.report.summaries import Study
from geoaft.store import layout

_PANELS = 6


@dataclass(frozen=True)
class Sources:
    studies: list[Study]
    unreadable: list[str]


def gather(project: Path) -> Sources:
    """This machine's run of each study where there is one, and otherwise the published one."""
    unreadable = []

    def read(place: Path) -> Iterator[tuple[str, Results]]:
        for folder in layout.result_folders(project / place):
            try:
                yield folder.name, read_results(folder)
            except InputError as error:
                name = error.file.name if error.file else ""
                unreadable.append(f"{(place / folder.name / name).as_posix()}: {error.problem}")

    runs, published = dict(read(layout.RESULTS)), dict(read(layout.PUBLISHED))
    compared = {name: reproduction(runs[name], published[name]) for name in runs.keys() & published}
    shown = sorted((published | runs).items())
    return Sources(
        [Study(r, name not in runs, compared.get(name)) for name, r in shown], unreadable
    )


def write_report(project: Path) -> Sources:
    from geoaft.report.figures import draw  # the audit re-renders without matplotlib

    report, sources = project / layout.REPORT, gather(project)

    def image(kind: str, study: Study, number: int, regimes: list[str]) -> str:
        svg = draw(kind, study, regimes)
        files.write(report.parent / "figures" / f"{study.name}-{kind}-{number}.svg", svg)
        return b64encode(svg).decode()

    files.write(report, _render(sources, image).encode())
    return sources


def report_problems(project: Path) -> Iterator[str]:
    """Lines of the report that today's stores would not give. Pictures are not compared."""
    page = (project / layout.REPORT).read_text(encoding="utf-8", errors="replace")
    found = re.sub(r'(?<=src="data:image/svg\+xml;base64,)[^"]*', "", page).splitlines()
    expected = _render(gather(project), lambda *_: "").splitlines()
    for number, (line, right) in enumerate(zip_longest(found, expected, fillvalue=""), 1):
        if line != right:
            shown, wanted = (re.sub(r"\s*<[^>]*>\s*", " ", x).strip()[:120] for x in (line, right))
            yield (
                f"line {number} says {shown!r}, where the stores give {wanted!r}; "
                "if it is only out of date, run `snakemake --cores 1 report`"
            )
            return


def _render(sources: Sources, image: Callable[[str, Study, int, list[str]], str]) -> str:
    environment = Environment(
        loader=PackageLoader("geoaft.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"numbers": numbers, "image": image, "panels": _PANELS}
    environment.tests["text"] = lambda value: isinstance(value, str)
    return environment.get_template("index.html").render(sources=sources)
