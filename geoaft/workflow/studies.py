"""Which studies a run covers, and the files that each will make. Nothing here loads torch."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import get_args

from geoaft.errors import InputError, under, unknown
from geoaft.hashing import sha256
from geoaft.protocol.cell import Job
from geoaft.protocol.frozen import open_frozen
from geoaft.protocol.identity import cell_label, code_digest, cuda_code, job_name
from geoaft.protocol.lock import Lock, lock_path, read_lock
from geoaft.protocol.schema import Run
from geoaft.protocol.yaml_file import read_yaml
from geoaft.run_context import Device
from geoaft.store import layout

Pair = tuple[str, str]
"""A cell's regime and method."""


@dataclass(frozen=True)
class FrozenStudy:
    file: Path
    lock: Lock
    project: Path = Path()
    device: Device = "cpu"

    @property
    def folder(self) -> Path:
        return self.project / layout.RESULTS / self.lock.study

    @property
    def published(self) -> Path:
        return self.project / layout.PUBLISHED / self.lock.study

    @property
    def cells_lock(self) -> Path:
        """A copy of the lock that the cells were last trained under, made before they are."""
        return self.folder / "cells" / layout.LOCK

    @property
    def lock_file(self) -> Path:
        return lock_path(self.file)

    @cached_property
    def jobs(self) -> dict[Path, Job]:
        """Every job, by the record that it writes."""
        return {
            path: job
            for pair in self.lock.current.pairs()
            for path, job in self.jobs_of(*pair).items()
        }

    def jobs_of(self, regime: str, method: str) -> dict[Path, Job]:
        """A cell's. If one of them searches for the others, it is the first."""
        if (regime, method) not in self._jobs:
            self._jobs[regime, method] = {
                self._record(job): job for job in self.lock.jobs(regime, method)
            }
        return self._jobs[regime, method]

    @cached_property
    def _jobs(self) -> dict[Pair, dict[Path, Job]]:
        return {}

    def _record(self, job: Job) -> Path:
        """A job that either device has finished is done. One on a GPU rests on more code."""
        on_cpu = self.folder / "cells" / f"{job_name(job)}.json"
        if (
            job.cell.setting.runner
            or on_cpu.exists()
            or not (self.device == "cuda" or self._has_used_a_gpu)
        ):
            return on_cpu
        on_gpu = on_cpu.with_stem(f"{on_cpu.stem}_cuda{cuda_code()[:8]}")
        return on_gpu if self.device == "cuda" or on_gpu.exists() else on_cpu

    @cached_property
    def _has_used_a_gpu(self) -> bool:
        return any(self.folder.glob("cells/*_cuda*.json"))

    @cached_property
    def preparations(self) -> dict[str, Path]:
        """The file that marks a regime as prepared, for each that has data or a model to fetch."""
        identities = {
            name: sha256([name, regime.setting.model_dump(mode="json")])[:16]
            for name, regime in self.lock.current.regimes.items()
            if regime.setting.data.hashes and not regime.setting.runner
        }
        return {
            name: self.folder / "prepared" / f"{cell_label(name, '')}-{identity}"
            for name, identity in identities.items()
        }

    @cached_property
    def cost_record(self) -> Path:
        return self.costs_of(self.lock.current.built_in_pairs())

    def costs_of(self, pairs: Iterable[Pair]) -> Path:
        """Cells are probed side by side, so any new job means a new probe."""
        names = [path.name for pair in pairs for path in self.jobs_of(*pair)]
        identity = sha256([names, code_digest("geoaft.training.probe")])
        return self.folder / "costs" / f"{identity[:16]}.json"

    def finished(self) -> list[Pair]:
        """The cells that GeoAFT trains, and whose jobs are all done."""
        pairs = self.lock.current.built_in_pairs()
        return [pair for pair in pairs if all(path.exists() for path in self.jobs_of(*pair))]

    def awaited_by(self, name: str) -> list[Path]:
        """A finished job awaits nothing, or preparing for another would train it again."""
        record = self.folder / "cells" / f"{name}.json"
        if record.exists():
            return []
        marker = self.preparations.get(self.jobs[record].cell.regime)
        return [path for path in (marker, self.search_before(record)) if path]

    def search_before(self, record: Path) -> Path | None:
        """The record that holds the trial for a job to train, unless the job chooses for itself."""
        first, job = next(iter(self.jobs_of(*self.job_behind(record).cell.pair).items()))
        return first if job.searches and first != record else None

    def job_behind(self, record: Path) -> Job:
        """It hashes only the cells that may have this name, since a job needs no others."""
        for pair in self._by_label.get(record.stem.rpartition("-")[0], ()):
            if job := self.jobs_of(*pair).get(record):
                return job
        raise InputError("the code or the lock changed while the workflow ran; run it again")

    @cached_property
    def _by_label(self) -> dict[str, list[Pair]]:
        found: dict[str, list[Pair]] = {}
        for regime, method in (plan := self.lock.current).pairs():
            is_shared = plan.regimes[regime].setting.runner == "imported"
            label = cell_label(regime, "" if is_shared else method)
            found.setdefault(label, []).append((regime, method))
        return found

    def regime_behind(self, name: str) -> str:
        """The regime that a marker or a record is named for."""
        for regime, marker in self.preparations.items():
            if marker.name == name:
                return regime
        return self.job_behind(self.folder / "cells" / f"{name}.json").cell.regime

    def records(self) -> list[Path]:
        return [*self.jobs, *[self.cost_record] * bool(self.lock.current.built_in_pairs())]

    @property
    def identity(self) -> str:
        """Of all its records."""
        if not self.lock.current.outside():
            return self.cost_record.stem
        return sha256([path.name for path in self.records()])[:16]


def preregistrations(project: Path = Path()) -> list[Path]:
    paths = (project / layout.PREREGISTRATIONS).glob("[!.]*")
    return sorted(path for path in paths if path.suffix in (".yaml", ".yml"))


def find(name: str, project: Path = Path()) -> Path | None:
    """The file that holds a study of this name, or else the file of this name."""
    paths = sorted(preregistrations(project), key=lambda path: path.stem != name)
    inside = (path for path in paths if _study_in(path) == name)
    return next(inside, paths[0] if paths and paths[0].stem == name else None)


def open_study(name: str, device: Device = "cpu") -> FrozenStudy:
    if (path := find(name)) is None:
        known = [_study_in(path) for path in preregistrations()]
        raise InputError(unknown("study", name, known), "--config study")
    return FrozenStudy(path, open_frozen(path), device=device)


def select(names: Sequence[str]) -> dict[str, FrozenStudy]:
    """The studies named, where `all` is a name too. With no names, those with `run: default`."""
    studies = [] if names else _by_run("default")
    for name in names:
        studies += _by_run("default", "on_request") if name == "all" else [open_study(name)]
    if not studies:
        raise InputError(
            f"no study to run in {layout.PREREGISTRATIONS}/; name one with --config study=NAME"
        )
    _refuse_shared_names(studies)
    for study in studies:
        refuse_foreign_results(study)
    return {study.lock.study: study for study in studies}


def refuse_foreign_results(study: FrozenStudy) -> None:
    """Nothing overwrites or adopts results that belong to another lock's history."""
    ours = study.lock_file.read_bytes() if study.lock_file.exists() else None
    for path in (study.cells_lock, study.folder / layout.LOCK, study.published / layout.LOCK):
        folder = study.published if path.parent == study.published else study.folder
        has_scores = any(folder.glob("cells/*.json")) or (folder / layout.METRICS).exists()
        if not (has_scores and path.exists()) or path.read_bytes() == ours:
            continue
        if not study.lock.continues(read_lock(path)):
            with under(file=study.file):
                raise InputError(
                    f"{folder} holds results of another lock, which this one does not continue. "
                    f"To change that study, restore its lock (`cp {quote(str(path))} "
                    f"{quote(str(study.lock_file))}`) and run `geoaft amend`. To start afresh, "
                    "give `study` a new name"
                )


def project_of_file(file: Path) -> Path | None:
    """The study folder whose preregistration this is, if it lies in one."""
    home = file.resolve().parent
    return Path(os.path.relpath(home.parent)) if home.name == layout.PREREGISTRATIONS.name else None


def _run_of(path: Path) -> str:
    if (run := read_yaml(path).get("run", "default")) not in get_args(Run):
        with under(file=path):
            raise InputError(unknown("value", run, get_args(Run)), "run")
    return str(run)


def _by_run(*runs: str) -> list[FrozenStudy]:
    return [FrozenStudy(p, open_frozen(p)) for p in preregistrations() if _run_of(p) in runs]


def _study_in(path: Path) -> str:
    """The name inside a file, or the file's own if it cannot be read: opening it will say why."""
    try:
        return str(read_yaml(path).get("study", path.stem))
    except InputError:
        return path.stem


def _refuse_shared_names(studies: Iterable[FrozenStudy]) -> None:
    names = {path: _study_in(path).lower() for path in preregistrations()}
    for study in studies:
        for other, name in names.items():
            if other != study.file and name == study.lock.study.lower():
                with under(file=study.file):
                    raise InputError(f"{other} has the same name; rename one study", "study")
