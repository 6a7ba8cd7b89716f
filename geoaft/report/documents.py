"""The results in README.md and docs/, from the published stores alone.

`python -m geoaft.report.documents` rewrites what stands between each pair of markers.
"""

import re
import sys
from pathlib import Path

from geoaft import files
from geoaft.errors import InputError, under, unknown
from geoaft.report import claims, criteria, deciding, limits, measurements, numbers, overview
from geoaft.report.figures.catalogue import draw
from geoaft.report.findings import findings
from geoaft.report.sources import Sources, gather_published
from geoaft.report.summaries import Study
from geoaft.report.table import Table, in_markdown
from geoaft.report.tuning import sensitivity

PAGES = (Path("README.md"), Path("docs/results.md"))
MAP = Path("docs/figures/regime-map.svg")
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.S)


def documents(project: Path) -> dict[Path, bytes]:
    """What each file should hold."""
    sources = gather_published(project)
    if sources.unreadable or not sources.studies:
        raise InputError(next(iter(sources.unreadable), "no study is published here"))
    texts = {page: (project / page).read_text(encoding="utf-8") for page in PAGES}
    placed = {match[2] for text in texts.values() for match in _BLOCK.finditer(text)}
    blocks = {f"study {study.name}": _study(study, sources) for study in sources.studies}
    others = [study for study in sources.studies if f"study {study.name}" not in placed]
    answer, *_ = findings(sources.current)
    blocks |= {
        "findings": f"**{in_markdown(answer.lead)}** {in_markdown(answer.rest)}".strip(),
        "criteria": _criteria(sources),
        "kinds": _kinds_shown(sources),
        "other studies": "\n\n".join(
            f"## `{study.name}`\n\n{blocks[f'study {study.name}']}" for study in others
        ),
    }
    pages = {page: _filled(page, text, blocks) for page, text in texts.items()}
    parts = draw("regime-map", overview.mapped(sources.current), formats=("svg",))
    paths = (MAP.with_stem(MAP.stem + f"-{n}" * (n > 1)) for n in range(1, len(parts) + 1))
    return pages | {path: part["svg"] for path, part in zip(paths, parts, strict=True)}


def _filled(page: Path, text: str, blocks: dict[str, str]) -> bytes:
    def fill(match: re.Match[str]) -> str:
        if match[2] not in blocks:
            raise InputError(unknown("generated block", match[2], blocks))
        return f"{match[1]}\n{blocks[match[2]]}\n\n{match[3]}"

    with under(file=page):
        return _BLOCK.sub(fill, text).encode()


def _criteria(sources: Sources) -> str:
    table = Table("criteria", ["Question", "Answer", "Evidence"])
    for each in criteria.criteria(sources.current):
        table.add(f"{each.title}. {each.meaning}", each.status, each.evidence)
    return table.markdown()


def _kinds_shown(sources: Sources) -> str:
    table = Table("kinds", ["Kind of change", "Status", "Geometries"])
    for each in criteria.kinds(sources.current):
        table.add(f"{each.title}. {each.meaning}", each.status, each.evidence)
    return table.markdown()


def _study(study: Study, sources: Sources) -> str:
    seeds = numbers.count(len(study.plan.protocol.seeds.final), "final seed")
    opening = [study.plan.protocol.question, f"Means over {seeds}. Claims: {study.tally()}."]
    if study.is_exploratory:
        opening.append("The means follow an amendment that came after test scores.")
    failed = [gate for gate in study.gates if gate[0].verdict == "failed"]
    parts = [
        in_markdown(" ".join([*opening, *limits.caveats(study.plan)]).strip()),
        measurements.scores(study).markdown(),
    ]
    if failed:
        lines = (f"- {in_markdown(deciding.sentence(study, gate))}" for gate in failed)
        about = "the trained models" if study.has_one_seed else "a typical run"
        parts += [f"These claims about {about} failed:", "\n".join(lines)]
    if study.plan.protocol.search.selection == "per_seed" and (rates := sensitivity(study)):
        parts += ["Validation score lost at a wrong learning rate:", rates.markdown()]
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
        written = documents(Path())
        for path in set(MAP.parent.glob(f"{MAP.stem}-[0-9]*.svg")) - written.keys():
            path.unlink()
        for path, content in written.items():
            files.write(path, content)
            print(f"Wrote {path}")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
