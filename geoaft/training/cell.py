"""One cell: search on validation, choose, retrain on the final seeds, and score test once."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal, NamedTuple

import torch

from geoaft import plugins, registry
from geoaft.hashing import sha256
from geoaft.methods.method import Method
from geoaft.protocol.cell import Cell
from geoaft.protocol.extensions import as_frozen
from geoaft.protocol.identity import code_of
from geoaft.store.record import COUNTED_COSTS, DIVERGED, STEPS, Measurement
from geoaft.surroundings import Surroundings
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import Task
from geoaft.training.environment import this_environment
from geoaft.training.fitting import Fits, Outcome

_STACKED_VALUES = 2**21  # larger tensors leave the cache, and each is paged in anew


class Fit(NamedTuple):
    trial: int
    seed: int


class Trainer:
    """Trains any registered task with any registered method."""

    def __init__(
        self,
        cell: Cell,
        surroundings: Surroundings | None = None,
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        torch.set_num_threads(cell.threads)
        self.cell, self.progress = cell, progress
        surroundings = _settled(cell, surroundings or Surroundings())
        self._plugins = as_frozen(cell.plugins, surroundings.home)
        plugins.activate(self._plugins)
        task: type[Task] = registry.load("task", cell.setting.task)
        self.task = task.parse(cell.setting.options, from_lock=True).within(surroundings)
        kind = registry.load("method", cell.grid.kind)
        self.trials: list[Method] = [kind.parse(each, from_lock=True) for each in cell.grid.trials]
        cell.setting.check_data(self.task.facts())

    def run(self) -> list[Measurement]:
        searched = self.search()
        trial = self.select(searched)
        self.progress(f"chose trial {trial}: {self.cell.grid.trials[trial]}")
        method = self.trials[trial]
        counts = (self.task.trainable_parameters(method), self.task.stored_bytes(method))
        costs = [self.cost(trial, *count) for count in zip(COUNTED_COSTS, counts, strict=True)]
        return [*map(whole_run, searched), *self.final(trial, self.cell.final_seeds), *costs]

    def search(self) -> list[Measurement]:
        """Every trial on every search seed. Nothing here can reach the test split."""
        plugins.activate(self._plugins)  # another study's trainer may have been made since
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
        plugins.activate(self._plugins)
        problem = self.task.problem([Stream(self.cell.setting.stem, fit.seed) for fit in batch])
        methods = [self.trials[fit.trial].scaled(self.task.budget) for fit in batch]
        return Fits(problem, methods, self.task.steps)

    def batches(self, fits: Sequence[Fit]) -> list[list[Fit]]:
        """Fits that can share a model, in groups that depend on the cell alone."""
        alike = defaultdict(list)
        for fit in fits:
            alike[self.trials[fit.trial].beyond_start()].append(fit)
        size = min(self.task.fits_at_once, max(1, _STACKED_VALUES // self.task.values_per_step()))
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
            values = self.task.by_unit(values, split) if values.dim() == 2 else values
            for fit, value in zip(batch, values.double().tolist(), strict=True):
                yield Measurement(
                    self.cell.regime, self.cell.method, phase, *fit, where, name, value
                )


def _settled(cell: Cell, surroundings: Surroundings) -> Surroundings:
    """With the lock's revisions, and a cache that only the same code and hardware share."""
    environment = this_environment(surroundings.device)
    if surroundings.device == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    code = code_of(cell, cell.setting.uses)
    origin = sha256([code, cell.threads, environment.model_dump()])
    cache = surroundings.cache / origin[:16]
    return replace(surroundings, cache=cache, revisions=cell.setting.data.hashes)


def whole_run(item: Measurement) -> Measurement:
    """A fit's mean in place of its examples' scores."""
    return item._replace(value=_mean(item.value))


def _mean(value: float | list[float]) -> float:
    return fmean(value) if isinstance(value, list) else value
