"""The whole audit: each result folder, the preregistration behind it, and the report."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from geoaft.data.files.digests import digest
from geoaft.errors import InputError
from geoaft.gates import trust
from geoaft.gates.audit import Finding, audit
from geoaft.gates.results import Results, read_results
from geoaft.protocol.frozen import open_frozen
from geoaft.report.page import report_problems
from geoaft.run_context import Device
from geoaft.store import layout
from geoaft.workflow.studies import find
lazy from geoaft.workflow.replaying import replay_fits  # only a replay loads torch


class Replay(NamedTuple):
    fits: int = 0
    device: Device = "cpu"
    runs_plugins: bool = False


_NO_REPLAY = Replay()


def named_or_all(folders: Sequence[Path]) -> Sequence[Path]:
    """By default, every result folder of the current project, run or published."""
    folders = folders or [
        *layout.result_folders(layout.RESULTS),
        *layout.result_folders(layout.PUBLISHED),
    ]
    if not folders:
        raise InputError("no results here; run `snakemake --cores N`, or name a result folder")
    return folders


def audit_all(folders: Sequence[Path], replay: Replay = _NO_REPLAY) -> list[Finding]:
    folders = named_or_all(folders)
    findings = [finding for folder in folders for finding in audit_folder(folder, replay)]
    for project in dict.fromkeys(filter(None, map(layout.project_of, folders))):
        if (project / layout.REPORT).exists():
            problems = report_problems(project, findings)
            findings.append(Finding.of(layout.REPORT, "numbers", problems))
    return findings


def audit_folder(folder: Path, replay: Replay = _NO_REPLAY) -> list[Finding]:
    try:
        results = read_results(folder)
    except InputError as error:
        return [Finding.of(folder, "lock and files", [str(error)])]
    amendments = results.lock.amendments
    detail = f"protocol {results.lock.current.protocol_hash[:12]}, amendments: {amendments}"
    findings = [Finding.of(folder, "lock and files", [], detail), _registration(results)]
    findings += audit(results)
    if (plan := results.lock.current).outside():
        doubts = (*trust.after_the_data(results), *trust.reliances(results))
        findings += [_files(results), Finding(str(folder), "your own code", doubts=doubts)]
    if replay.fits:
        commands = (r.setting.options["command"] for r in plan.regimes.values() if r.resources)
        code = dict.fromkeys([*plan.protocol.plugins, *(f"`{shlex.join(c)}`" for c in commands)])
        if code and not replay.runs_plugins:
            raise InputError(
                f"{folder}: a replay would execute {', '.join(code)}; "
                "read that code, and then add --run-plugins"
            )
        findings.append(replay_fits(results, replay.fits, replay.device))
    return findings


def _files(results: Results) -> Finding:
    """A command's files, and imported results, wherever they are still beside the study's file."""
    plan, observed = results.lock.current, results.store.provenance.observed
    hashes = {
        k: v for name in plan.outside() for k, v in plan.regimes[name].setting.data.hashes.items()
    }
    hashes |= {name: value for each in observed.values() for name, value in each.hashes.items()}
    project = layout.project_of(results.folder)
    path = project and find(results.lock.study, project)
    if not path or _registration(results).detail:
        return Finding.of(results.folder, "files", [], "not compared: amended since, or not here")
    here = [name for name in hashes if (path.parent / name).exists()]
    changed = (name for name in here if digest(path.parent / name) != hashes[name])
    problems = (f"{name} has changed since it was hashed" for name in changed)
    return Finding.of(results.folder, "files", problems, f"{len(here)} of {len(hashes)} are here")


def _registration(results: Results) -> Finding:
    problems, detail = [], ""
    project = layout.project_of(results.folder)
    if project is None or (path := find(results.lock.study, project)) is None:
        detail = "not compared: its file is not here"
    else:
        try:
            lock = open_frozen(path)
            if not lock.continues(results.lock):
                problems.append(
                    f"{path.name} was frozen anew, or lost an amendment, since this run"
                )
            elif lock.amendments > results.lock.amendments:
                detail = "amended since this run"
        except InputError as error:
            problems.append(str(error))
    return Finding.of(results.folder, "preregistration", problems, detail)
