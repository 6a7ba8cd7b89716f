"""Handing a job to its runner."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

lazy import torch

from geoaft.errors import under
from geoaft.protocol.cell import Job
from geoaft.run_context import Device, RunContext
from geoaft.runners.runner import Assignment, runner_for
from geoaft.store import layout
from geoaft.store.record import read_record
from geoaft.workflow import gpus, lifeline
from geoaft.workflow.studies import FrozenStudy
lazy from geoaft.runners.imported import files_of
lazy from geoaft.store.metrics import read_store

SAY = partial(print, flush=True)


def train_job(study: FrozenStudy, record: Path, device: Device = "cpu") -> None:
    job, search = study.job_behind(record), study.search_before(record)
    trial = read_record(search).trial if search else None
    asked = study.lock.current.regimes[job.cell.regime].resources
    with (
        placed(study, "cpu" if job.cell.setting.runner else device) as context,
        gpus.shown(asked.gpus if asked and lifeline.is_held() else 0),
    ):
        if job.methods:
            _refuse_other_files(study, job)
        runner_for(job.cell.setting)(
            Assignment(study.lock.current, job, context, record, trial, SAY)
        )


def _refuse_other_files(study: FrozenStudy, job: Job) -> None:
    """A lock that is older than its results has no hash of them. The published store does."""
    if not (study.published / layout.METRICS).exists():
        return
    then, plan = read_store(study.published / layout.METRICS).provenance, study.lock.current
    if then.lock_seal == plan.seal and (observed := then.observed.get(job.cell.regime)):
        data = job.cell.setting.data.model_copy(update={"hashes": observed.hashes})
        today = files_of(plan, job.cell.regime).hashes(study.file.parent)
        job.cell.setting.model_copy(update={"data": data}).check_files(today)


@contextmanager
def placed(study: FrozenStudy, device: Device, workers: int = 1) -> Iterator[RunContext]:
    """On a GPU that no other job has, if there is one."""
    context = RunContext(study.file.parent, layout.CACHE, device, workers)
    with under(file=study.file):
        if device == "cpu":
            yield context
            return
        if (count := torch.cuda.device_count()) > 1:
            with gpus.free_slot() as slot, torch.cuda.device(slot % count):
                yield context
        else:
            yield context
