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
from geoaft.protocol.cell import Cell
from geoaft.protocol.frozen import open_frozen
from geoaft.protocol.identity import cell_label, cell_name, code_digest
from geoaft.protocol.lock import Lock, lock_path, read_lock
from geoaft.protocol.schema import BASE, Run
from geoaft.protocol.yaml_file import read_yaml
from geoaft.store import layout

Pair = tuple[str, str]
"""A cell's regime and method."""


@dataclass(frozen=True)
class FrozenStudy:
    file: Path
    lock: Lock
    project: Path = Path()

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
    def cell_records(self) -> dict[Pair, Path]:
        plan = self.lock.current
        names = {pair: cell_name(plan.cell(*pair)) for pair in plan.pairs()}
        return {pair: self.folder / "cells" / f"{name}.json" for pair, name in names.items()}

    @cached_property
    def preparations(self) -> dict[str, Path]:
        """The file that marks a regime as prepared, for each that has data or a model to fetch."""
        identities = {
            name: sha256([name, regime.setting.model_dump(mode="json")])[:16]
            for name, regime in self.lock.current.regimes.items()
            if regime.setting.data.hashes
        }
        return {
            name: self.folder / "prepared" / f"{cell_label(name, '')}-{identity}"
            for name, identity in identities.items()
        }

    @cached_property
    def cost_record(self) -> Path:
        return self.costs_of(self.cell_records)

    def costs_of(self, pairs: Iterable[Pair]) -> Path:
        """Cells are probed side by side, so any new cell means a new probe."""
        names = [self.cell_records[pair].name for pair in pairs]
        identity = sha256([names, code_digest("geoaft.training.probe")])
        return self.folder / "costs" / f"{identity[:16]}.json"

    def finished(self) -> dict[Pair, Path]:
        return {pair: path for pair, path in self.cell_records.items() if path.exists()}

    def awaited_by(self, name: str) -> list[Path]:
        """A finished cell awaits nothing, or preparing for another would train it again."""
        pair = self.pair_behind(name)
        marker = self.preparations.get(pair[0])
        return [marker] if marker and not self.cell_records[pair].exists() else []

    def pair_behind(self, name: str) -> Pair:
        """The cell that a record is named for, or one cell of a marker's regime."""
        return self._pairs[name]

    @cached_property
    def _pairs(self) -> dict[str, Pair]:
        markers = {path.name: (regime, BASE) for regime, path in self.preparations.items()}
        return markers | {path.stem: pair for pair, path in self.cell_records.items()}

    def cell_behind(self, name: str) -> Cell:
        """As `pair_behind`, for one job: it hashes only the cells that may have this name."""
        plan, label = self.lock.current, name.rpartition("-")[0]
        for cell in (plan.cell(*pair) for pair in plan.pairs() if cell_label(*pair) == label):
            if cell_name(cell) == name:
                return cell
        for regime, marker in self.preparations.items():
            if marker.name == name:
                return plan.cell(regime, BASE)
        raise InputError("the code or the lock changed while the workflow ran; run it again")

    def records(self) -> list[Path]:
        return [*self.cell_records.values(), self.cost_record]


def preregistrations(project: Path = Path()) -> list[Path]:
    paths = (project / layout.PREREGISTRATIONS).glob("[!.]*")
    return sorted(path for path in paths if path.suffix in (".yaml", ".yml"))


def find(name: str, project: Path = Path()) -> Path | None:
    """The file that holds a study of this name, or else the file of this name."""
    paths = sorted(preregistrations(project), key=lambda path: path.stem != name)
    inside = (path for path in paths if _study_in(path) == name)
    return next(inside, paths[0] if paths and paths[0].stem == name else None)


def open_study(name: str) -> FrozenStudy:
    if (path := find(name)) is None:
        known = [_study_in(path) for path in preregistrations()]
        raise InputError(unknown("study", name, known), "--config study")
    return FrozenStudy(path, open_frozen(path))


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
