"""GeoAFT's own training."""

from pathlib import Path

from geoaft.runners.runner import Assignment
from geoaft.store.record import Record, write_record
from geoaft.tasks.caching import save
from geoaft.training.cell import Trainer
from geoaft.training.checkpoints import Checkpoints
from geoaft.training.environment import this_environment


def run(assignment: Assignment) -> None:
    trainer = Trainer(assignment.job.cell, assignment.context, assignment.say)
    unfinished = trainer.context.cache / "unfinished" / assignment.record.stem
    trainer.checkpoints = Checkpoints(unfinished)
    measurements = trainer.run(trial=assignment.trial)
    if trainer.task.can_export:
        for fit, weights in trainer.weights.items():
            save(weights_file(assignment.record, fit.seed), weights)
    environment = this_environment(assignment.context.device)
    write_record(assignment.record, Record.of(environment, measurements, curves=trainer.curves))
    trainer.checkpoints.clear()


def weights_file(record: Path, seed: int) -> Path:
    return record.parent.with_name("weights") / f"{record.stem}-{seed}.pt"
