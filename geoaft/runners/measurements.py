"""Scores from outside, in the form that GeoAFT's own fits have."""

from collections.abc import Iterator

from geoaft.data.scores.scored import Scored
from geoaft.protocol.cell import Cell, Grid
from geoaft.store.machine import this_machine
from geoaft.store.record import COUNTED_COSTS, DIVERGED, Environment, Measurement


def environment() -> Environment:
    """GeoAFT cannot see which packages a user's code loads."""
    return Environment(packages={}, hardware=this_machine())


def final_fit(cell: Cell, method: str, trial: int, seed: int, fit: Scored) -> Iterator[Measurement]:
    """No fit has diverged, since a score that is not finite is refused."""
    for metric, values in fit.values.items():
        yield Measurement(
            cell.regime, method, "final", trial, seed, "test", metric, values.tolist()
        )
    yield Measurement(cell.regime, method, "final", trial, seed, None, DIVERGED, 0.0)


def counts(cell: Cell, method: str, grid: Grid, trial: int) -> Iterator[Measurement]:
    if count := grid.trials[trial][COUNTED_COSTS[0]]:
        yield Measurement(cell.regime, method, "cost", trial, None, None, COUNTED_COSTS[0], count)
