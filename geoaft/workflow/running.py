"""The jobs that train: a study's cells, and the probe of their costs."""

from collections.abc import Callable
from pathlib import Path

from geoaft.store.record import read_record, write_record
from geoaft.training.cell import Trainer
from geoaft.training.environment import this_environment
from geoaft.training.probe import probe
from geoaft.workflow.studies import FrozenStudy


def train_cell(study: FrozenStudy, record: Path, progress: Callable[[str], None]) -> None:
    write_record(record, this_environment(), Trainer(study.cell_behind(record), progress).run())


def probe_cells(study: FrozenStudy, record: Path) -> None:
    """Each cell is probed with the trial that it chose."""
    costs = []
    for pair, path in study.cell_records.items():
        trial = next(item.trial for item in read_record(path).measurements if item.phase == "cost")
        costs += probe(Trainer(study.lock.current.cell(*pair)), trial)
    write_record(record, this_environment(), costs)
