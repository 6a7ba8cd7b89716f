"""Trying a cell without its final seeds or its test split."""

from collections.abc import Iterator
from dataclasses import dataclass

from geoaft.protocol.cell import Cell
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import BASE
from geoaft.surroundings import Surroundings
from geoaft.tasks.natural import Natural
from geoaft.training.cell import Fit, Trainer
from geoaft.training.probe import step_seconds

_JOB_SECONDS = 1.5  # to start Python, load torch and draw the data


@dataclass(frozen=True)
class Piloted:
    trial: int
    scores: dict[str, list[float | list[float]]]
    """The chosen trial's validation scores, by metric and then by search seed."""


def tasks_on_data(plan: Plan, surroundings: Surroundings) -> Iterator[tuple[str, Natural]]:
    """Each regime that divides a data set, with its task as it will train."""
    for name, regime in plan.regimes.items():
        if regime.setting.data.hashes:
            task = Trainer(plan.cell(name, BASE), surroundings).task
            if isinstance(task, Natural):
                yield name, task


def pilot_cell(cell: Cell, surroundings: Surroundings) -> Piloted:
    trainer = Trainer(cell, surroundings)
    searched = trainer.search() or trainer.validate([0], cell.search_seeds)
    trial = trainer.select(searched)
    chosen = [item for item in searched if item.trial == trial]
    return Piloted(
        trial, {n: [i.value for i in chosen if i.metric == n] for n in trainer.task.metrics}
    )


def job_seconds(cell: Cell, surroundings: Surroundings) -> float:
    """A cell's time, from a few steps of one batch on search seeds. It leaves out `prepare`."""
    trainer = Trainer(cell, surroundings)
    scoring, trainer.task = trainer.task.scoring_steps(), trainer.task.sketch()
    total = len(cell.grid.trials) * len(cell.search_seeds) + len(cell.final_seeds)
    batch = trainer.batches([Fit(0, cell.search_seeds[0])] * ((total + 1) // 2))[0]
    fits = trainer.untrained(batch)
    return _JOB_SECONDS + step_seconds(fits) * (fits.steps + scoring) * total / len(batch)
