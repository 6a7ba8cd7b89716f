"""Replaying a cell that GeoAFT did not train: its command is run again, or its files are read."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from geoaft.data.scores.scored import Scored, Values
from geoaft.errors import InputError
from geoaft.gates.results import Results
from geoaft.protocol.lock import read_lock
from geoaft.runners import imported
from geoaft.runners.command import TEST, Command
from geoaft.runners.external import final_splits
from geoaft.runners.measurements import environment
from geoaft.store import layout
from geoaft.workflow.gaps import Gap, deciding_metrics


class OutsideReplay:
    def __init__(self, results: Results, home: Path) -> None:
        self.results, self.plan, self.home = results, results.lock.current, home
        self._imported = lru_cache(maxsize=1)(self._import)

    def gaps(self, regime: str, method: str, seeds: Sequence[int]) -> Iterator[Gap]:
        """Those that matter: any at all for an import, and for a command see `_of_command`."""
        for seed in seeds:
            stored = self._stored(regime, method, seed)
            if self.plan.regimes[regime].setting.runner == "external":
                yield from self._of_command(regime, method, seed, stored)
            elif (fit := self._imported(regime)[method].get(seed)) is None:
                raise InputError(f"its files have no seed {seed}")
            else:
                yield from _largest(seed, stored, self._values(regime, fit))

    def _of_command(self, regime: str, method: str, seed: int, stored: Values) -> list[Gap]:
        """A second run shows whether the command repeats itself, and if not, by how much."""
        cell, trial = self.plan.cell(regime, method), self._trial(regime, method, seed)
        command = Command(self.plan, cell, self.home)

        def run() -> Values:
            return self._values(regime, command.run(trial, seed, final_splits(cell)).scores[TEST])

        if not (gaps := _largest(seed, stored, first := run())):
            return []
        second = run()
        if not _largest(seed, first, second) and self._is_same_machine:
            return gaps
        means = (
            Gap(seed, name, _apart(stored, first, name), _apart(first, second, name))
            for name in sorted(deciding_metrics(self.plan, regime))
        )
        return [gap for gap in means if gap.size > self.plan.protocol.repeatability.tolerance]

    @property
    def _is_same_machine(self) -> bool:
        made = self.results.store.provenance.environments
        return [each for each in made if each.hardware and not each.packages] == [environment()]

    def _import(self, regime: str) -> dict[str, dict[int, Scored]]:
        as_written = read_lock(self.results.folder / layout.LOCK).current
        by_method, observed = imported.read(as_written, regime, self.home)
        if observed != self.results.store.provenance.observed.get(regime):
            raise InputError("its files are not those that were imported")
        return by_method

    def _trial(self, regime: str, method: str, seed: int) -> int:
        trial = self.results.store.chosen_trials(regime, method).get(seed, -1)
        if trial not in range(len(self.plan.methods[method].trials)):
            raise InputError("the store names no registered trial")
        return trial

    def _stored(self, regime: str, method: str, seed: int) -> Values:
        planned, found = self.plan.regimes[regime], {}
        for name in planned.metrics:
            scores = self.results.store.final(
                regime, method, name, [seed], planned.examples_of(name)
            )
            if scores is None:
                raise InputError(f"the store's {name} is incomplete")
            found[name] = scores[0]
        return found

    def _values(self, regime: str, fit: Scored) -> Values:
        data = self.plan.regimes[regime].setting.data
        if fit.test_set != (data.test_examples, data.test_digest):
            raise InputError("it is now scored on other test examples than the store has")
        return fit.values


def _largest(seed: int, ours: Values, theirs: Values) -> list[Gap]:
    sizes = {name: float(np.abs(ours[name] - theirs[name]).max()) for name in ours}
    return [Gap(seed, name, size) for name, size in sizes.items() if size]


def _apart(ours: Values, theirs: Values, name: str) -> float:
    return abs(float(ours[name].mean() - theirs[name].mean()))
