"""The results in README.md and docs/, from the published stores alone.

`python -m geoaft.report.documents` rewrites what stands between each pair of markers.
"""

import re
import sys
from pathlib import Path

from geoaft import files
from geoaft.errors import InputError, under, unknown
from geoaft.report import claims, criteria, limits, measurements, numbers
from geoaft.report.figures.catalogue import draw
from geoaft.report.findings import findings
from geoaft.report.regime_map import RegimeMap
from geoaft.report.sources import Sources, gather_published
from geoaft.report.summaries import Study
from geoaft.report.table import Table, in_markdown

PAGES = (Path("README.md"), Path("docs/results.md"))
MAP = Path("docs/figures/regime-map.svg")
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.S)


def documents(project: Path) -> dict[Path, bytes]:
    """What each file should hold."""
    sources = gather_published(project)
    if sources.unreadable or not sources.studies:
        raise InputError(next(iter(sources.unreadable), "no study is published here"))
    found = RegimeMap.of(sources.studies)
    texts = {page: (project / page).read_text(encoding="utf-8") for page in PAGES}
    placed = {match[2] for text in texts.values() for match in _BLOCK.finditer(text)}
    blocks = {f"study {study.name}": _study(study, sources) for study in sources.studies}
    others = [study for study in sources.studies if f"study {study.name}" not in placed]
    blocks |= {
        "findings": "\n".join(
            f"- **{in_markdown(each.lead)}** {in_markdown(each.rest)}".strip()
            for each in findings(sources.studies, found)
        ),
        "criteria": _criteria(sources),
        "other studies": "\n\n".join(
            f"## `{study.name}`\n\n{blocks[f'study {study.name}']}" for study in others
        ),
    }
    pages = {page: _filled(page, text, blocks) for page, text in texts.items()}
    return pages | {MAP: draw("regime-map", found, formats=("svg",))["svg"]}


def _filled(page: Path, text: str, blocks: dict[str, str]) -> bytes:
    def fill(match: re.Match[str]) -> str:
        if match[2] not in blocks:
            raise InputError(unknown("generated block", match[2], blocks))
        return f"{match[1]}\n{blocks[match[2]]}\n\n{match[3]}"

    with under(file=page):
        return _BLOCK.sub(fill, text).encode()


def _criteria(sources: Sources) -> str:
    table = Table("criteria", ["Question", "Status", "Evidence"])
    for each in (*criteria.criteria(sources.studies), *criteria.kinds(sources.studies)):
        table.add(each.title, each.status, each.evidence)
    return table.markdown()


def _study(study: Study, sources: Sources) -> str:
    seeds = numbers.count(len(study.plan.protocol.seeds.final), "final seed")
    opening = [study.plan.protocol.question, f"Means over {seeds}. Gates: {study.tally()}."]
    if study.is_exploratory:
        opening.append("The means follow an amendment that came after test scores.")
    failed = [gate for gate in study.gates if gate[0].verdict == "failed"]
    parts = [
        in_markdown(" ".join([*opening, *limits.caveats(study.plan)]).strip()),
        measurements.scores(study).markdown(),
    ]
    if failed:
        lines = (f"- {in_markdown(claims.claim(study, gate))}" for gate in failed)
        about = "the trained models" if study.has_one_seed else "a typical run"
        parts += [f"These claims about {about} failed:", "\n".join(lines)]
    if study.kinds:
        parts.append(_kinds(study).markdown())
    if sources.programme and sources.programme.reported.study == study.name:
        parts.append(measurements.beside_authors(study, sources.programme.reported).markdown())
    return "\n\n".join(parts)


def _kinds(study: Study) -> Table:
    against, rows = claims.kinds_grid(study)
    table = Table("kinds", ["Regime", *(f"Against {name}" for name in against)])
    for (regime, _), kinds in rows.items():
        table.add(regime, *(kinds[name].kind if name in kinds else "" for name in against))
    return table


if __name__ == "__main__":
    try:
        for path, content in documents(Path()).items():
            files.write(path, content)
            print(f"Wrote {path}")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
