"""Trying a cell without its final seeds or its test split."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import fsum, isclose

import numpy as np

from geoaft.data.kinds import Dataset
from geoaft.metrics.jackknife import PREDICTION, TARGET, UNIT, Truth
from geoaft.protocol.cell import Cell
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import BASE
from geoaft.run_context import RunContext
from geoaft.store.record import Measurement
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.training.cell import Fit, Trainer
from geoaft.training.probe import step_seconds

RATE_STEP = 10**0.5
_MOST_EXTENSIONS = 4
_JOB_SECONDS = 1.5  # to start Python, load torch and draw the data


@dataclass(frozen=True)
class Piloted:
    trial: int
    scores: dict[str, list[float | list[float]]]
    """The chosen trial's validation scores, by metric and then by search seed."""
    best_rate: float | None
    """The best of the grid's rates and of any beyond it that were tried. None if none was best."""
    tied: tuple[int, ...] = ()
    """The trials that score as well as the chosen one."""


def pilot_cell(cell: Cell, context: RunContext) -> Piloted:
    trainer = Trainer(cell.model_copy(update={"selection": "once"}), context)
    searched = trainer.search() or trainer.validate([0], cell.search_seeds)
    trial = trainer.select(searched)
    chosen = {
        name: [m.value for m in searched if (m.trial, m.metric) == (trial, name)]
        for name in (*cell.metrics, PREDICTION)
    }
    data = {m.metric: np.array(m.value) for m in searched if m.phase == "data"}
    for name, metric in cell.metrics.items():
        if metric.aggregation:
            truth = Truth(data[TARGET], data[UNIT])
            by_seed = (
                truth.pseudo_values(metric.aggregation, np.array(p)) for p in chosen[PREDICTION]
            )
            chosen[name] = [values.tolist() for values in by_seed]
    rate = _best_rate(trainer, searched) if cell.is_searched else None
    scores = {name: chosen[name] for name in cell.metrics}
    return Piloted(trial, scores, rate, _best_trials(trainer, searched))


def _best_trials(trainer: Trainer, searched: list[Measurement]) -> tuple[int, ...]:
    """The chosen trial, and then any whose score differs from it by round-off at most."""
    chosen, scores = trainer.select(searched), trainer.trial_scores(searched)
    others = (trial for trial in sorted(scores) if trial != chosen)
    return chosen, *(t for t in others if isclose(fsum(scores[t]), fsum(scores[chosen])))


def _best_rate(trainer: Trainer, searched: list[Measurement]) -> float | None:
    """While no best rate is inside those that were tried, try one further out."""
    for tried in range(_MOST_EXTENSIONS + 1):
        tied = [trainer.trials[trial] for trial in _best_trials(trainer, searched)]
        best, rates = tied[0], [trial.lr for trial in trainer.trials]
        if inside := [trial.lr for trial in tied if min(rates) < trial.lr < max(rates)]:
            return inside[0]
        if tried < _MOST_EXTENSIONS:
            further = best.lr * RATE_STEP if best.lr == max(rates) else best.lr / RATE_STEP
            trainer.trials.append(best.model_copy(update={"lr": further}))
            searched = searched + trainer.validate([len(rates)], trainer.cell.search_seeds)
    return None


def tasks_on_data(plan: Plan, context: RunContext) -> Iterator[tuple[str, DatasetTask[Dataset]]]:
    """Each regime that divides a data set, with its task as it will train."""
    for name, regime in plan.regimes.items():
        if regime.setting.data.hashes and not regime.setting.runner:
            task = Trainer(plan.cell(name, BASE), context).task
            if isinstance(task, DatasetTask):
                yield name, task


def job_seconds(cell: Cell, total: int, context: RunContext) -> float:
    """The time for a cell's `total` fits, from a few steps on a search seed. It omits `prepare`."""
    trainer = Trainer(cell, context)
    scoring, trainer.task = trainer.task.scoring_steps(), trainer.task.timing_proxy()
    batch = trainer.batches([Fit(0, cell.search_seeds[0])] * ((total + 1) // 2))[0]
    fits = trainer.untrained(batch)
    steps = fits.steps + scoring * (fits.recipe.evaluations + 1)
    return _JOB_SECONDS + step_seconds(fits) * steps * total / len(batch)
