"""What the Snakefile needs besides its rules."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import geoaft
from geoaft.errors import InputError
from geoaft.protocol.identity import OUTSIDE
from geoaft.protocol.schema import Resources
from geoaft.run_context import Device
from geoaft.store import layout
from geoaft.workflow import resources
from geoaft.workflow.studies import FrozenStudy, select

PYTHON = shlex.quote(sys.executable)
_QUIETLY = "trap '' INT;"  # Ctrl-C while Python starts would print a traceback
JOB = f"{_QUIETLY} {PYTHON} -m geoaft.workflow.jobs"
WARM_JOB = f"{_QUIETLY} {PYTHON} -m geoaft.workflow.warm"
READING = {"mem_mb": 4_000, "runtime": 30, "gpu": 0}
"""The resources of a rule that reads whatever results there are."""

Wildcards = Any


class Run:
    """The chosen studies. They are opened on first use, so `report` and `audit` need none."""

    def __init__(self, config: Mapping[str, Any], typed: Iterable[str] = ()) -> None:
        """`typed` is `--config` as text, since Snakemake reads a name like 2024_01 as a number."""
        wanted = config.get("study")
        if isinstance(wanted, int | float):
            pairs = (entry.partition("=") for entry in typed)
            wanted = {key: text for key, _, text in pairs}.get("study", wanted)
        self.device: Device = config.get("device", "cpu")
        with _stopping():
            if self.device not in get_args(Device):
                problem = f"no device {self.device!r}; use {' or '.join(get_args(Device))}"
                raise InputError(problem, "--config device")
        # Snakemake parses `--config study=a,b`, so it may arrive as a list.
        given = (
            wanted if isinstance(wanted, list) else str("" if wanted is None else wanted).split(",")
        )
        self.names = [name for name in (str(name).strip() for name in given) if name]
        self.opened = False

    @cached_property
    def studies(self) -> dict[str, FrozenStudy]:
        with _stopping():
            studies = select(self.names)
        self.opened = True
        return {name: replace(study, device=self.device) for name, study in studies.items()}

    def study(self, name: str) -> FrozenStudy:
        return self.studies[name]

    def threads(self, wildcards: Wildcards) -> int:
        asked, plan = self.declared(wildcards), self.study(wildcards.study).lock.current
        return (asked and asked.threads) or plan.protocol.repeatability.threads

    def declared(self, wildcards: Wildcards) -> Resources | None:
        """What the regime asks for, if the job runs a user's command."""
        if not (name := wildcards.get("cell", "")).endswith(OUTSIDE):
            return None
        study = self.study(wildcards.study)
        return study.lock.current.regimes[study.regime_behind(name)].resources

    def threads_to_prepare(self, wildcards: Wildcards, cores: int) -> int:
        """The regimes that have a model to run share the cores, since no cell can start yet."""
        regimes = (r for s in self.studies.values() for r in s.lock.current.regimes.values())
        sharing = sum(resources.has_model(regime.setting) for regime in regimes)
        is_wide = self.device == "cpu" and self.loads_model("prepare", wildcards)
        return max(self.threads(wildcards), cores // sharing if is_wide else 1)

    def needs(self, job: Literal["prepare", "cell", "costs", "store"]) -> dict[str, object]:
        """A rule's resources. A job that is tried again asks for more."""

        def amount(name: str) -> Callable[[Wildcards, int], int]:
            return lambda wildcards, attempt: attempt * getattr(self._needs(job, wildcards), name)

        def gpus(wildcards: Wildcards, attempt: int) -> int:
            if wildcards.get("cell", "").endswith(OUTSIDE):
                return asked.gpus if (asked := self.declared(wildcards)) else 0
            return int(self.device == "cuda" and job != "store")

        return {name: amount(name) for name in resources.Needs._fields} | {"gpu": gpus}

    def _needs(self, job: str, wildcards: Wildcards) -> resources.Needs:
        study = self.study(wildcards.study)
        plan = study.lock.current
        if job == "prepare":
            return resources.to_prepare(plan.regimes[study.regime_behind(wildcards.regime)].setting)
        if job == "cell":
            work = study.job_behind(study.folder / "cells" / f"{wildcards.cell}.json")
            if asked := self.declared(wildcards):
                return resources.to_run(work, asked)
            return resources.TO_IMPORT if work.methods else resources.to_train(work)
        return resources.to_probe(plan) if job == "costs" else resources.to_tabulate(plan)

    def loads_model(self, job: str, wildcards: Wildcards) -> bool:
        """A preparation loads its regime's model. Other jobs do so only to adapt its layers."""
        study = self.study(wildcards.study)
        regimes = study.lock.current.regimes
        name = wildcards.get("regime") or wildcards.get("cell")
        loads = resources.has_model if job == "prepare" else resources.adapts_layers
        concerned = [study.regime_behind(name)] if name else regimes
        return any(loads(regimes[regime].setting) for regime in concerned)

    def named_folders(self) -> list[Path]:
        """The named studies' result folders. No name, or `all`, leaves the audit its default."""
        folders = []
        for name in [] if "all" in self.names else self.names:
            places = [place / name for place in (layout.RESULTS, layout.PUBLISHED)]
            folders += [folder for folder in places if folder.is_dir()] or places[:1]
        return folders

    def verdicts(self) -> list[Path]:
        """Of the chosen studies, and as published."""
        folders = [study.folder for study in self.studies.values()]
        return [
            *(each / layout.GATES for each in folders),
            *layout.PUBLISHED.glob(f"*/{layout.GATES}"),
        ]

    def contents_of_report(self) -> Path:
        """Named for the results that there will be, so that removing any renders it again."""
        return layout.contents_of_report(Path(), self.studies)

    def everything(self) -> list[Path]:
        """Records and stores are named too, or Snakemake would not remake one that is missing."""
        return [
            path
            for study in self.studies.values()
            for path in (
                *study.records(),
                *(
                    study.folder / name
                    for name in (*layout.EVIDENCE, layout.RANKING, layout.CURVES)
                ),
            )
        ] + [self.contents_of_report()]


def code_files(package: str) -> list[Path]:
    """A package's files, as inputs of the rule that runs it, so that an edit runs it again."""
    paths = (Path(geoaft.__file__).parent / package).rglob("[!.]*")
    return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)


@contextmanager
def _stopping() -> Iterator[None]:
    """Snakemake wraps whatever a Snakefile raises, SystemExit too, in a traceback."""
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)
