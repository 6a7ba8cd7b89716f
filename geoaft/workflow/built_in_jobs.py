"""The jobs that only GeoAFT's own training has: preparing a regime, and probing its costs."""

from pathlib import Path
from statistics import mode

from geoaft import files
from geoaft.protocol.schema import BASE
from geoaft.run_context import Device
from geoaft.store.record import STEPS, Record, read_record, write_record
from geoaft.training.cell import Trainer
from geoaft.training.environment import this_environment
from geoaft.training.probe import probe
from geoaft.workflow.running import SAY, placed
from geoaft.workflow.studies import FrozenStudy


def prepare_regime(
    study: FrozenStudy, marker: Path, device: Device = "cpu", cores: int = 1
) -> None:
    cell = study.lock.current.cell(study.regime_behind(marker.name), BASE)
    with placed(study, device, max(1, cores // cell.threads)) as context:
        Trainer(cell, context, SAY).task.prepare()
    files.write(marker, b"")


def probe_cells(study: FrozenStudy, record: Path, device: Device = "cpu") -> None:
    """Each finished cell is probed with the trial that its seeds chose most often."""
    costs = []
    with placed(study, device) as context:
        for pair in study.finished():
            found = (
                item for path in study.jobs_of(*pair) for item in read_record(path).measurements
            )
            trial = mode(
                item.trial for item in found if (item.phase, item.metric) == ("final", STEPS)
            )
            costs += probe(Trainer(study.lock.current.cell(*pair), context, SAY), trial)
        write_record(record, Record.of(this_environment(device), costs))
