"""Copying sound results to results/published/. Nothing else writes there."""

from collections.abc import Sequence
from pathlib import Path

from geoaft import files
from geoaft.errors import InputError, under, unknown
from geoaft.gates.history import Stored
from geoaft.gates.results import read_results, write_verdicts
from geoaft.protocol.frozen import open_frozen
from geoaft.protocol.lock import read_lock
from geoaft.store import layout
from geoaft.workflow.auditing import audit_folder
from geoaft.workflow.earlier import keep
from geoaft.workflow.studies import find


def publish(wanted: Sequence[str]) -> list[Path]:
    """Publish the named studies, or all that have run here. If one is refused, none is written."""
    runs = {folder.name: folder for folder in layout.result_folders(layout.RESULTS)}
    names = list(runs if not wanted or "all" in wanted else wanted)
    if not names:
        raise InputError("nothing has run here; run `snakemake --cores N` first")
    for name in names:
        if name not in runs:
            raise InputError(unknown("results for the study", name, runs))
        with under(file=runs[name]):
            _refuse_unless_ready(runs[name])
    for name in names:
        _copy(runs[name], layout.PUBLISHED / name)
    return [layout.PUBLISHED / name for name in names]


def _copy(source: Path, target: Path) -> None:
    """What was published before is kept first, if its scores or its revision are others."""
    run = read_results(source)
    before = [Stored.read(target)] if (target / layout.METRICS).exists() else []
    for each in (*before, *run.earlier):
        if each.identity != run.identity or each.has_undated_amendments:
            keep(each, target)
    for file in layout.EVIDENCE:
        files.write(target / file, (source / file).read_bytes())
    if (source / layout.CURVES).exists():
        files.write(target / layout.CURVES, (source / layout.CURVES).read_bytes())
    write_verdicts(target)


def _refuse_unless_ready(folder: Path) -> None:
    for finding in audit_folder(folder):
        if finding.problems:
            raise InputError(f"not published, as the audit fails: {finding.problems[0]}")
    lock = read_lock(folder / layout.LOCK)
    if (path := find(folder.name)) and not lock.continues(open_frozen(path)):
        raise InputError("not published, as the study was amended since; run it again first")
    earlier = layout.PUBLISHED / folder.name / layout.LOCK
    if earlier.exists() and not lock.continues(read_lock(earlier)):
        raise InputError(
            "not published, as it does not descend from the published lock; "
            "restore that lock and use `geoaft amend`, or give the study a new name"
        )
