"""Copying sound results to results/published/. Nothing else writes there."""

from collections.abc import Sequence
from pathlib import Path

from geoaft import files
from geoaft.errors import InputError, under, unknown
from geoaft.protocol.frozen import open_frozen
from geoaft.protocol.lock import read_lock
from geoaft.store import layout
from geoaft.workflow.auditing import audit_folder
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
        for file in layout.EVIDENCE:
            files.write(layout.PUBLISHED / name / file, (runs[name] / file).read_bytes())
    return [layout.PUBLISHED / name for name in names]


def _refuse_unless_ready(folder: Path) -> None:
    for finding in audit_folder(folder):
        if finding.problems:
            raise InputError(f"not published, as the audit fails: {finding.problems[0]}")
    history = read_lock(folder / layout.LOCK).history()
    if (path := find(folder.name)) and open_frozen(path).history() != history:
        raise InputError("not published, as the study was amended since; run it again first")
    if (earlier := layout.PUBLISHED / folder.name / layout.LOCK).exists():
        published = read_lock(earlier).history()
        if published != history[: len(published)]:
            raise InputError(
                "not published, as it does not descend from the published lock; "
                "restore that lock and use `geoaft amend`, or give the study a new name"
            )
