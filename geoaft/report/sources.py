"""What a report is made from: a project's result folders and locks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from geoaft.errors import InputError
from geoaft.gates.audit import CHECKS, Finding
from geoaft.gates.reproduction import reproduction
from geoaft.gates.results import Results, read_results
from geoaft.protocol.lock import Lock, read_lock
from geoaft.report import regimes
from geoaft.report.programme import Programme, read_programme
from geoaft.report.summaries import Study
from geoaft.store import layout


@dataclass(frozen=True)
class Sources:
    studies: list[Study]
    """By where their methods act. Generated data come last, so that easy wins do not lead."""
    unreadable: list[str]
    not_run: list[Lock]
    """Registered studies that have no store."""
    programme: Programme | None
    """Given where the published studies are GeoAFT's own."""

    def successor(self, study: Study) -> str | None:
        later = self.programme.superseded.get(study.name) if self.programme else None
        return later if any(each.name == later for each in self.studies) else None

    @property
    def current(self) -> list[Study]:
        """Those that the answer counts, so that it counts each question once."""
        return [study for study in self.studies if not self.successor(study)]


def gather(project: Path, audited: Sequence[Finding] = ()) -> Sources:
    """This machine's run of each study where there is one, and otherwise the published one."""
    unreadable: list[str] = []
    runs = dict(_read(project, layout.RESULTS, unreadable))
    published = dict(_read(project, layout.PUBLISHED, unreadable))
    compared = {name: reproduction(runs[name], published[name]) for name in runs.keys() & published}
    studies = [
        Study(results, name not in runs, compared.get(name), _about(results.folder, audited))
        for name, results in (published | runs).items()
    ]
    return _sources(project, studies, unreadable, bool(published))


def gather_published(project: Path) -> Sources:
    unreadable: list[str] = []
    studies = [Study(r, True, None) for _, r in _read(project, layout.PUBLISHED, unreadable)]
    return _sources(project, studies, unreadable, bool(studies))


def _about(folder: Path, findings: Sequence[Finding]) -> list[Finding]:
    return [f for f in findings if f.check in CHECKS and folder.samefile(f.subject)]


def _sources(project: Path, studies: list[Study], unreadable: list[str], own: bool) -> Sources:
    return Sources(
        sorted(studies, key=_order),
        unreadable,
        list(_not_run(project, (study.results.lock.study for study in studies))),
        read_programme(project) if own else None,
    )


def _order(study: Study) -> tuple[int, bool, str]:
    """Within a place, those that repeat their search for each seed are the stronger evidence."""
    first = min(regimes.PLACES.index(regimes.place(r)) for r in study.plan.regimes.values())
    return first, study.plan.protocol.search.selection == "once", study.name


def _read(project: Path, place: Path, unreadable: list[str]) -> Iterator[tuple[str, Results]]:
    for folder in layout.result_folders(project / place):
        try:
            yield folder.name, read_results(folder)
        except InputError as error:
            name = error.file.name if error.file else ""
            unreadable.append(f"{(place / folder.name / name).as_posix()}: {error.problem}")


def _not_run(project: Path, shown: Iterable[str]) -> Iterator[Lock]:
    names = set(shown)
    for path in sorted((project / layout.PREREGISTRATIONS).glob("[!.]*.lock")):
        try:
            lock = read_lock(path)
        except InputError:
            continue  # it registers nothing, and running it will say why
        if lock.study not in names:
            yield lock
