"""One cell: search on validation, choose, retrain on the final seeds, and score test once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import torch

from geoaft import registry
from geoaft.errors import InputError
from geoaft.methods.method import Method
from geoaft.protocol.cell import Cell
from geoaft.store.record import COUNTED_COSTS, DIVERGED, STEPS, Measurement
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import Task
from geoaft.training.fitting import Fits, Outcome


class Fit(NamedTuple):
    trial: int
    seed: int


class Trainer:
    """Trains any registered task with any registered method."""

    def __init__(self, cell: Cell, progress: Callable[[str], None] = lambda _: None) -> None:
        torch.set_num_threads(cell.threads)
        self.cell, self.progress = cell, progress
        self.task: Task = registry.load("task", cell.setting.task).parse(cell.setting.options)
        kind = registry.load("method", cell.grid.kind)
        self.trials: list[Method] = [kind.parse(options) for options in cell.grid.trials]
        if self.task.facts() != cell.setting.data:
            raise InputError(
                "its data has changed since it was frozen; restore the data, or run `geoaft amend`",
                "regimes",
                cell.setting.stem,
            )

    def run(self) -> list[Measurement]:
        searched = self.search()
        trial = self.select(searched)
        self.progress(f"chose trial {trial}: {self.cell.grid.trials[trial]}")
        model = self.task.blank_model(self.trials[trial])
        stored_bytes = sum(tensor.nbytes for tensor in model.state_dict().values())
        counts = (self.task.trainable_parameters(self.trials[trial]), stored_bytes)
        costs = [self.cost(trial, *count) for count in zip(COUNTED_COSTS, counts, strict=True)]
        return [*map(whole_run, searched), *self.final(trial, self.cell.final_seeds), *costs]

    def search(self) -> list[Measurement]:
        """Every trial on every search seed. Nothing here can reach the test split."""
        if not any(self.task.trainable_parameters(trial) for trial in self.trials):
            return []
        return self.validate(range(len(self.trials)), self.cell.search_seeds)

    def validate(self, trials: Sequence[int], seeds: Sequence[int]) -> list[Measurement]:
        found: list[Measurement] = []
        for batch, fits in self._trained([Fit(trial, seed) for trial in trials for seed in seeds]):
            outcome = fits.score(fits.problem.validation)
            found += self._measurements("search", batch, fits.steps, outcome)
        return found

    def select(self, searched: Sequence[Measurement]) -> int:
        scores = defaultdict(list)
        for item in searched:
            if item.metric == self.task.main_metric:
                scores[item.trial].append(_mean(item.value))
        return self.task.metrics[self.task.main_metric].best(scores) if scores else 0

    def final(self, trial: int, seeds: Sequence[int]) -> list[Measurement]:
        found: list[Measurement] = []
        for batch, fits in self._trained([Fit(trial, seed) for seed in seeds]):
            outcome = fits.score(self.task.test_split(fits.problem))
            found += self._measurements("final", batch, fits.steps, outcome)
        return found

    def untrained(self, batch: Sequence[Fit]) -> Fits:
        problem = self.task.problem([Stream(self.cell.setting.stem, fit.seed) for fit in batch])
        return Fits(problem, [self.trials[fit.trial] for fit in batch], self.task.steps)

    def batches(self, fits: Sequence[Fit]) -> list[list[Fit]]:
        """Fits that can share a model, in groups that depend on the cell alone."""
        alike = defaultdict(list)
        for fit in fits:
            alike[self.trials[fit.trial].beyond_start()].append(fit)
        size = self.task.fits_at_once
        return [
            group[at : at + size] for group in alike.values() for at in range(0, len(group), size)
        ]

    def cost(self, trial: int, metric: str, value: float) -> Measurement:
        return Measurement(
            self.cell.regime, self.cell.method, "cost", trial, None, None, metric, value
        )

    def _trained(self, wanted: Sequence[Fit]) -> Iterator[tuple[list[Fit], Fits]]:
        for batch in self.batches(wanted):
            fits = self.untrained(batch)
            for step, _ in enumerate(fits.stepping(), 1):
                if step % max(1, fits.steps // 4) == 0:
                    self.progress(f"{len(batch)} fits: step {step} of {fits.steps}")
            yield batch, fits

    def _measurements(
        self, phase: Literal["search", "final"], batch: Sequence[Fit], steps: int, outcome: Outcome
    ) -> Iterator[Measurement]:
        split: Literal["validation", "test"] = "validation" if phase == "search" else "test"
        facts = {DIVERGED: outcome.diverged, STEPS: torch.full((len(batch),), steps)}
        if phase == "final":
            facts |= outcome.description
        for name, values in (outcome.metrics | facts).items():
            where = split if name in outcome.metrics else None
            for fit, value in zip(batch, values.double().tolist(), strict=True):
                yield Measurement(
                    self.cell.regime, self.cell.method, phase, *fit, where, name, value
                )


def whole_run(item: Measurement) -> Measurement:
    """A fit's mean in place of its examples' scores."""
    return item._replace(value=_mean(item.value))


def _mean(value: float | list[float]) -> float:
    return fmean(value) if isinstance(value, list) else value
