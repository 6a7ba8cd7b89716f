"""A lead as a small picture in a row of text: its interval, its margin, and a dot for each seed."""

from dataclasses import dataclass

import numpy as np

from geoaft.gates.comparison import Comparison, compare
from geoaft.gates.pooling import by_seed
from geoaft.report.summaries import Row, Study

WIDTH, _PAD = 150, 5


@dataclass(frozen=True)
class Strip:
    estimate: float
    lower: float
    upper: float
    """Each is NaN where it is unknown."""
    seeds: tuple[float, ...]
    band: tuple[float, float]
    """Shaded. It may end at infinity."""

    @classmethod
    def of(cls, row: Row, found: Comparison | None, band: tuple[float, float | None]) -> Strip:
        estimate, lower, upper = np.array([row.estimate, row.lower, row.upper], float).tolist()
        seeds = by_seed(found.parts).tolist() if found and found.parts else []
        low, high = band
        ends = (low, np.inf if high is None else high)
        return cls(estimate, lower, upper, tuple(seeds) * (len(seeds) > 1), ends)

    @property
    def ahead(self) -> str:
        wins = sum(lead > 0 for lead in self.seeds)
        return f"{wins} of {len(self.seeds)}" if self.seeds else ""


@dataclass(frozen=True)
class Scale:
    """Shared by the strips of one table, so that they compare."""

    low: float
    high: float

    @classmethod
    def of(cls, *strips: Strip) -> Scale:
        values = np.array([v for s in strips for v in (s.estimate, s.lower, s.upper, *s.seeds)])
        values = np.r_[0, values, [end for each in strips for end in each.band]]
        return cls(*np.quantile(values[np.isfinite(values)], [0, 1]).tolist())

    def at(self, value: float) -> str:
        share = (value - self.low) / ((self.high - self.low) or 1)
        return f"{min(WIDTH, _PAD + share * (WIDTH - 2 * _PAD)):.1f}"


def of_map(study: Study, row: Row) -> Strip:
    """From the store that decided this cell, which an amendment may have replaced since."""
    stored, found = study.stored_at(row.revision), None
    if stored and row.regime in stored.lock.current.regimes:
        sides = (row.method, row.comparator)
        found = compare(stored.lock.current, stored.store, row.regime, row.metric, sides, 0)
    margin = row.margin if row.margin > 0 else 0.0
    return Strip.of(row, found, (-margin, margin))
