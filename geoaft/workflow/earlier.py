"""Finding the results that a study already has, and keeping them when a later run replaces them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from geoaft import files
from geoaft.protocol.lock import Judged, read_lock
from geoaft.store import layout
from geoaft.workflow.studies import FrozenStudy, refuse_foreign_results
lazy from geoaft.gates.history import Stored
lazy from geoaft.workflow.storing import store_records


def seen_so_far(study: FrozenStudy) -> list[Judged]:
    """For an amendment: each revision that has test scores, unless the lock already says so."""
    refuse_foreign_results(study)
    recorded = {seen.revision for each in study.lock.revisions for seen in each.seen}
    found: dict[int, Judged] = {}
    with _scored(study) as results:
        for each in results:
            if (number := each.lock.amendments) not in recorded | found.keys():
                found[number] = each.judged
    return [found[number] for number in sorted(found)]


def take_over(study: FrozenStudy) -> None:
    """Before a run writes anything: keep what the study had under an earlier revision or format."""
    lock = study.lock_file.read_bytes()
    if study.cells_lock.exists() and study.cells_lock.read_bytes() == lock:
        return
    refuse_foreign_results(study)
    if study.lock.amendments or (study.folder / layout.METRICS).exists():
        with _scored(study) as results:
            for each in results:
                is_ours = each.folder == study.folder and each.store.provenance.format == 1
                is_earlier = each.lock.amendments < study.lock.amendments
                if is_ours or is_earlier or each.has_undated_amendments:
                    keep(each, study.folder)
    files.write(study.cells_lock, lock)


def keep(result: Stored, folder: Path) -> None:
    """Copy a result among a folder's earlier ones, unless it is there already."""
    kept = layout.earlier_folders(folder)
    if any(result.identity == result.read(each).identity for each in kept):
        return
    target = folder / layout.EARLIER / str(int(kept[-1].name) + 1 if kept else 1)
    partial = target.with_name(f".{target.name}.partial")
    for path in (
        result.folder / name for name in (*layout.EVIDENCE, layout.RANKING, layout.CURVES)
    ):
        if path.exists():
            files.write(partial / path.name, path.read_bytes())
    partial.rename(target)


@contextmanager
def _scored(study: FrozenStudy) -> Iterator[list[Stored]]:
    """The study's results that have test scores. Of one revision's, the first is what was seen."""
    places = (study.published, study.folder)
    folders = [*places, *(each for place in places for each in layout.earlier_folders(place))]
    found = [Stored.read(each) for each in folders if (each / layout.METRICS).exists()]
    with TemporaryDirectory() as scratch:
        if study.cells_lock.exists():  # an interrupted run has scores, and no store of them
            then = replace(study, lock=read_lock(study.cells_lock))
            same = [each for each in found if each.lock.amendments == then.lock.amendments]
            done = {job.cell.pair for path, job in then.jobs.items() if path.exists()}
            if not any(done <= set(each.store.scored_cells) for each in same):
                store_records(then, study.cells_lock, Path(scratch))
                found.append(Stored.read(Path(scratch)))
        scored = (each for each in found if each.store.scored_cells)
        yield sorted(scored, key=lambda each: (each.lock.amendments, -len(each.store.scored_cells)))
