"""Training stored fits again, each in its own batch, since round-off depends on that."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from geoaft.errors import InputError
from geoaft.gates.history import Stored
from geoaft.store.record import Measurement
from geoaft.training.cell import Fit, Trainer


class Batch(NamedTuple):
    fits: list[Fit]
    chosen: list[Fit]
    """Those that were scored on test."""

    def retrain(self, trainer: Trainer) -> list[Measurement]:
        if not trainer.cell.searches_per_seed:
            return trainer.train(self.fits, "final")
        return trainer.test(self.chosen, trainer.train(self.fits, "search"))


def batches_behind(stored: Stored, trainer: Trainer, seeds: Collection[int]) -> Iterator[Batch]:
    """The batches that hold the final fits of these seeds."""
    cell, trials = trainer.cell, range(len(trainer.trials))
    chosen = stored.store.chosen_trials(*cell.pair)
    if any(chosen.get(seed) not in trials for seed in cell.final_seeds):
        raise InputError("the store names no registered trial")
    for block in (job.cell.final_seeds for job in stored.lock.jobs(*cell.pair)):
        finals = [Fit(chosen[seed], seed) for seed in block]
        searched = [Fit(trial, seed) for trial in trials for seed in block]
        for fits in trainer.batches(searched if cell.searches_per_seed else finals):
            tested = [fit for fit in fits if fit in finals]
            if any(fit.seed in seeds for fit in tested):
                yield Batch(fits, tested)
