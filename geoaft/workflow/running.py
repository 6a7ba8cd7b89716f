"""The jobs that need torch: a regime's preparation, its cells, and the probe of their costs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mode

import torch

from geoaft import files
from geoaft.errors import under
from geoaft.protocol.cell import Cell
from geoaft.protocol.schema import BASE
from geoaft.run_context import Device, RunContext
from geoaft.store import layout
from geoaft.store.record import STEPS, read_record, write_record
from geoaft.tasks.caching import save
from geoaft.training.cell import Trainer
from geoaft.training.checkpoints import Checkpoints
from geoaft.training.environment import this_environment
from geoaft.training.probe import probe
from geoaft.workflow import gpus
from geoaft.workflow.studies import FrozenStudy

_SAY = partial(print, flush=True)


def prepare_regime(
    study: FrozenStudy, marker: Path, device: Device = "cpu", cores: int = 1
) -> None:
    cell = study.lock.current.cell(study.regime_behind(marker.name), BASE)
    with _job(study, device, max(1, cores // cell.threads)) as trainer:
        trainer(cell).task.prepare()
    files.write(marker, b"")


def train_job(study: FrozenStudy, record: Path, device: Device = "cpu") -> None:
    job, search = study.job_behind(record), study.search_before(record)
    with _job(study, device) as make:
        trainer = make(job.cell)
        trainer.checkpoints = Checkpoints(trainer.context.cache / "unfinished" / record.stem)
        measurements = trainer.run(trial=read_record(search).trial if search else None)
        if trainer.task.can_export:
            for fit, weights in trainer.weights.items():
                save(weights_file(record, fit.seed), weights)
        write_record(record, this_environment(device), measurements, trainer.curves)
        trainer.checkpoints.clear()


def weights_file(record: Path, seed: int) -> Path:
    return record.parent.with_name("weights") / f"{record.stem}-{seed}.pt"


def probe_cells(study: FrozenStudy, record: Path, device: Device = "cpu") -> None:
    """Each finished cell is probed with the trial that its seeds chose most often."""
    costs = []
    with _job(study, device) as trainer:
        for pair in study.finished():
            found = (
                item for path in study.jobs_of(*pair) for item in read_record(path).measurements
            )
            trial = mode(
                item.trial for item in found if (item.phase, item.metric) == ("final", STEPS)
            )
            costs += probe(trainer(study.lock.current.cell(*pair)), trial)
        write_record(record, this_environment(device), costs)


@contextmanager
def _job(
    study: FrozenStudy, device: Device, workers: int = 1
) -> Iterator[Callable[[Cell], Trainer]]:
    """Makes the study's trainers, on a GPU that no other job has if there is one."""
    context = RunContext(study.file.parent, layout.CACHE, device, workers)
    trainer = partial(Trainer, context=context, progress=_SAY)
    with under(file=study.file):
        if device == "cuda" and (count := torch.cuda.device_count()) > 1:
            with gpus.free_slot() as slot, torch.cuda.device(slot % count):
                yield trainer
        else:
            yield trainer
