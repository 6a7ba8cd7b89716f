"""The jobs that need torch: a regime's preparation, its cells, and the probe of their costs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from geoaft import files
from geoaft.errors import under
from geoaft.protocol.cell import Cell
from geoaft.store import layout
from geoaft.store.record import read_record, write_record
from geoaft.surroundings import Device, Surroundings
from geoaft.training.cell import Trainer
from geoaft.training.environment import this_environment
from geoaft.training.probe import probe
from geoaft.workflow import gpus
from geoaft.workflow.studies import FrozenStudy

_SAY = partial(print, flush=True)


def prepare_regime(
    study: FrozenStudy, marker: Path, device: Device = "cpu", cores: int = 1
) -> None:
    cell = study.cell_behind(marker.name)
    with _job(study, device, max(1, cores // cell.threads)) as trainer:
        trainer(cell).task.prepare()
    files.write(marker, b"")


def train_cell(study: FrozenStudy, record: Path, device: Device = "cpu") -> None:
    cell = study.cell_behind(record.stem)
    with _job(study, device) as trainer:
        measurements = trainer(cell).run()
        write_record(record, this_environment(device), measurements)


def probe_cells(study: FrozenStudy, record: Path, device: Device = "cpu") -> None:
    """Each finished cell is probed with the trial that it chose."""
    costs = []
    with _job(study, device) as trainer:
        for pair, path in study.finished().items():
            measurements = read_record(path).measurements
            trial = next(item.trial for item in measurements if item.phase == "cost")
            costs += probe(trainer(study.lock.current.cell(*pair)), trial)
        write_record(record, this_environment(device), costs)


@contextmanager
def _job(
    study: FrozenStudy, device: Device, workers: int = 1
) -> Iterator[Callable[[Cell], Trainer]]:
    """Makes the study's trainers, on a GPU that no other job has if there is one."""
    surroundings = Surroundings(study.file.parent, layout.CACHE, device, workers)
    trainer = partial(Trainer, surroundings=surroundings, progress=_SAY)
    with under(file=study.file):
        if device == "cuda" and (count := torch.cuda.device_count()) > 1:
            with gpus.free_slot() as slot, torch.cuda.device(slot % count):
                yield trainer
        else:
            yield trainer
