"""The regime map's rule: each verdict is read from the interval that is shown beside it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import isfinite

from geoaft.gates.statistics import Difference

METHOD_BETTER, COMPARATOR_BETTER, EQUIVALENT = "geometry better", "comparator better", "equivalent"
NO_BETTER, NO_WORSE, INCONCLUSIVE, NOT_RUN = "no better", "no worse", "inconclusive", "not run"
PAYS, DOES_NOT_PAY, OPEN = "pays", "does not pay", "open"


@dataclass(frozen=True)
class Reading:
    verdict: str
    lower: float | None = None
    upper: float | None = None
    """None where there are too few seeds to bound the lead."""
    p_value: float = 1.0
    """Of the verdict or, if it is inconclusive, of the nearer one-sided claim."""
    p_adjusted: float = 1.0


def read_row(cells: Sequence[Difference | None], margin: float, alpha: float) -> list[Reading]:
    """Intervals that all hold with probability 1 − α. A cell is None if it cannot be tested."""
    tails = 2 * len(cells)
    return [_read(cell, margin, alpha, tails) if cell else Reading(INCONCLUSIVE) for cell in cells]


def _read(cell: Difference, margin: float, alpha: float, tails: int) -> Reading:
    lower, upper = cell.bounds(alpha / tails)
    verdict = cell_verdict(lower, upper, margin)
    no_better, no_worse = cell.p_below(margin), cell.p_above(-margin)
    p = {
        METHOD_BETTER: cell.p_above(margin),
        COMPARATOR_BETTER: cell.p_below(-margin),
        EQUIVALENT: max(no_better, no_worse),
    }.get(verdict, min(no_better, no_worse))
    if not isfinite(lower):
        return Reading(verdict)
    return Reading(verdict, lower, upper, p, min(1.0, tails * p))


def cell_verdict(lower: float, upper: float, margin: float) -> str:
    near, far = margin * (1 - 1e-12), margin * (1 + 1e-12)  # round-off at the margin is a tie
    if lower > far:
        return METHOD_BETTER
    if upper < -far:
        return COMPARATOR_BETTER
    if upper < near:
        return EQUIVALENT if lower > -near else NO_BETTER
    return NO_WORSE if lower > -near else INCONCLUSIVE


def row_verdict(cells: Collection[str]) -> str:
    """Whether the method is better than every comparator, by more than the margin."""
    if {COMPARATOR_BETTER, EQUIVALENT, NO_BETTER} & set(cells):
        return DOES_NOT_PAY
    return PAYS if set(cells) == {METHOD_BETTER} else OPEN
