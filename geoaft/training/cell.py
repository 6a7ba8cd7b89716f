"""One cell: train its trials, choose on validation, and score the chosen fits on test once."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import isfinite
from statistics import fmean
from typing import Any, Literal, NamedTuple

import torch

from geoaft import plugins, registry
from geoaft.hashing import sha256
from geoaft.methods.method import Method
from geoaft.metrics.jackknife import PREDICTION, TARGET, UNIT
from geoaft.protocol.cell import Cell
from geoaft.protocol.extensions import as_frozen
from geoaft.protocol.identity import code_of
from geoaft.protocol.schema import BASE
from geoaft.run_context import RunContext
from geoaft.store.record import COUNTED_COSTS, DIVERGED, STEPS, CurvePoint, Measurement
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import Task
from geoaft.training import loop
from geoaft.training.checkpoints import Checkpoints
from geoaft.training.environment import this_environment
from geoaft.training.fitting import Fits, Outcome, Weights
from geoaft.training.progress import Progress
from geoaft.training.scoring import Scoring, Split

_STACKED_VALUES = 2**21  # larger tensors leave the cache, and each is paged in anew

Phase = Literal["search", "final"]


class Fit(NamedTuple):
    trial: int
    seed: int


class Trainer:
    """Trains any registered task with any registered method."""

    def __init__(
        self,
        cell: Cell,
        context: RunContext | None = None,
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        torch.set_num_threads(cell.threads)
        self.cell, self.progress = cell, Progress(f"{cell.method} in {cell.regime}", progress)
        self.context = _settled(cell, context or RunContext())
        self._plugins = as_frozen(cell.plugins, self.context.home)
        plugins.activate(self._plugins)
        task: type[Task] = registry.load("task", cell.setting.task)
        self.task = task.parse(cell.setting.options, from_lock=True).within(self.context)
        kind = registry.load("method", cell.grid.kind)
        self.trials: list[Method] = [kind.parse(each, from_lock=True) for each in cell.grid.trials]
        cell.setting.check_data(self.task.facts())
        for shape in {trial.beyond_start(): trial for trial in self.trials}.values():
            self.task.check_memory(shape.scaled(self.task.budget))
        self.checkpoints = Checkpoints()
        self.curves: list[CurvePoint] = []
        """Of every fit so far."""
        self.weights: dict[Fit, Weights] = {}
        """Of the fits that are, or may yet be, scored on test."""

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.task, self.cell.metrics, self.cell.selects_by)

    def run(self, trial: int | None = None) -> list[Measurement]:
        """All the cell's final seeds. With `selection: once`, a `trial` skips the search."""
        seeds = self.cell.final_seeds
        if self.cell.searches_per_seed:
            searched = self.validate(range(len(self.trials)), seeds)
            chosen = [Fit(self.select([m for m in searched if m.seed == s]), s) for s in seeds]
            self.weights = {fit: self.weights[fit] for fit in chosen}
            final, trials = self.test(chosen, searched), sorted({fit.trial for fit in chosen})
        else:
            self.progress.expect(len(seeds) * self.task.total_steps)
            searched = self.search() if trial is None else []
            trials = [self.select(searched) if trial is None else trial]
            final = self.final(trials[0], seeds)
        means = [whole_run(m) for m in searched if m.metric not in (PREDICTION, TARGET, UNIT)]
        return [*means, *final, *(cost for trial in trials for cost in self._counts(trial))]

    def search(self) -> list[Measurement]:
        """Every trial on every search seed. Nothing here can reach the test split."""
        if not self.cell.is_searched:
            return []
        return self.validate(range(len(self.trials)), self.cell.search_seeds)

    def validate(self, trials: Sequence[int], seeds: Sequence[int]) -> list[Measurement]:
        wanted = [Fit(trial, seed) for trial in trials for seed in seeds]
        self.progress.expect(len(wanted) * self.task.total_steps)
        return [item for batch in self.batches(wanted) for item in self.train(batch, "search")]

    def select(self, searched: Sequence[Measurement]) -> int:
        scores = self.trial_scores(searched)
        return self.cell.metrics[self.cell.selects_by].best(scores) if scores else 0

    def trial_scores(self, searched: Sequence[Measurement]) -> dict[int, list[float]]:
        """By trial, each seed's score on the metric that selects."""
        scores = defaultdict(list)
        for item in searched:
            if item.metric == self.cell.selects_by:
                scores[item.trial].append(_mean(item.value))
        return scores

    def final(self, trial: int, seeds: Sequence[int]) -> list[Measurement]:
        batches = self.batches([Fit(trial, seed) for seed in seeds])
        return [item for batch in batches for item in self.train(batch, "final")]

    def test(self, chosen: Sequence[Fit], searched: Sequence[Measurement]) -> list[Measurement]:
        """Score fits that the search has trained. Each is scored alone, so no other sees test."""
        diverged = {(m.trial, m.seed) for m in searched if m.metric == DIVERGED and m.value}
        found: list[Measurement] = []
        for fit in chosen:
            fits = self.untrained([fit])
            fits.load(self.weights[fit])
            outcome = fits.score(self.task.test_split(fits.problem))
            outcome = replace(outcome, diverged=outcome.diverged | (fit in diverged))
            found += self._measurements("final", [fit], fits.steps, outcome)
        return found

    def train(self, batch: Sequence[Fit], phase: Phase) -> list[Measurement]:
        """Train and score one batch, unless an interrupted run of this job had finished it."""
        name = sha256([phase, batch])[:16]
        if (done := self.checkpoints.load(f"{name}-done")) is None:
            self.checkpoints.save(f"{name}-done", done := self._trained(batch, phase, name))
        else:
            self.progress.expect(-len(batch) * self.task.total_steps)
        measurements, points, weights = done
        self.weights |= {batch[number]: each for number, each in weights.items()}
        self.curves += [
            CurvePoint(self.cell.regime, self.cell.method, *fit, step, split, metric, value)
            for step, split, metric, values in points
            for fit, value in zip(batch, values, strict=True)
            if isfinite(value)
        ]
        return [Measurement(*item) for item in measurements]

    def untrained(self, batch: Sequence[Fit]) -> Fits:
        plugins.activate(self._plugins)  # another study's trainer may have been made since
        task, streams = self.task, [Stream(self.cell.setting.stem, fit.seed) for fit in batch]
        methods = [self.trials[fit.trial].scaled(task.budget) for fit in batch]
        seed = streams[0].generator("dropout").initial_seed() if task.fits_at_once == 1 else None
        return Fits(task.problem(streams), methods, task.total_steps, task.training, seed)

    def batches(self, fits: Sequence[Fit]) -> list[list[Fit]]:
        """Fits that can share a model, in groups that depend on these fits alone."""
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

    def _counts(self, trial: int) -> list[Measurement]:
        plugins.activate(self._plugins)
        method = self.trials[trial]
        counts = (self.task.trainable_parameters(method), self.task.stored_bytes(method))
        return [self.cost(trial, *count) for count in zip(COUNTED_COSTS, counts, strict=True)]

    def _trained(self, batch: Sequence[Fit], phase: Phase, name: str) -> tuple[Any, ...]:
        """Measurements, curves and weights, as the plain values that a checkpoint can hold."""
        fits, scoring = self.untrained(batch), self.scoring
        points = loop.train(
            fits, scoring, self.checkpoints, name, lambda x: self.progress.advance(len(batch), x)
        )
        validation = fits.problem.validation
        outcome = fits.score(self.task.test_split(fits.problem) if phase == "final" else validation)
        if fits.steps and fits.recipe.keep == "last":
            with torch.no_grad():
                last = (
                    fits.problem.evaluate(fits.model, validation)
                    if phase == "final"
                    else outcome.metrics
                )
            means = scoring.means(last, "validation").items()
            points += [(fits.steps, "validation", metric, each.tolist()) for metric, each in means]
        is_wanted = self.task.can_export if phase == "final" else self.cell.searches_per_seed
        weights = {number: fits.weights(number) for number in range(len(batch) * is_wanted)}
        return [*map(tuple, self._measurements(phase, batch, fits.steps, outcome))], points, weights

    def _measurements(
        self, phase: Phase, batch: Sequence[Fit], steps: int, outcome: Outcome
    ) -> Iterator[Measurement]:
        split: Split = "validation" if phase == "search" else "test"
        scores, (regime, method) = self.scoring.scores(outcome.metrics, split), self.cell.pair
        facts = {DIVERGED: outcome.diverged, STEPS: torch.full((len(batch),), steps)}
        if phase == "final":
            facts |= outcome.description
        for name, values in (scores | facts).items():
            where = split if name in scores else None
            for fit, value in zip(batch, values.double().tolist(), strict=True):
                yield Measurement(regime, method, phase, *fit, where, name, value)
        if truth := self.scoring.truth(outcome.metrics, split):
            for name, column in ((TARGET, truth.targets), (UNIT, truth.units)):
                yield Measurement(regime, BASE, "data", 0, None, split, name, column.tolist())


def _settled(cell: Cell, context: RunContext) -> RunContext:
    """With the lock's revisions, and a cache that only the same code and hardware share."""
    environment = this_environment(context.device)
    if context.device == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    code = code_of(cell, cell.setting.uses)
    origin = sha256([code, cell.threads, environment.model_dump()])
    cache = context.cache / origin[:16]
    return replace(context, cache=cache, revisions=cell.setting.data.hashes)


def whole_run(item: Measurement) -> Measurement:
    """A fit's mean in place of its examples' scores."""
    return item._replace(value=_mean(item.value))


def _mean(value: float | list[float]) -> float:
    return fmean(value) if isinstance(value, list) else value
