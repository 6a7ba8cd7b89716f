"""How measured numbers are written, in the report and in the terminal alike."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import floor, log10
from typing import Any

import pandas as pd

from geoaft.measures import Metric

ABSENT = "–"
GATE_VERDICTS = (
    "passed",
    "failed",
    "inconclusive",
    "incomplete",
    "invalid",
    "exploratory",
    "withdrawn",
)


def score(value: Any, metric: Metric, signed: bool = False) -> str:
    """A fraction in points; anything else in its own units."""
    if pd.isna(value):
        return ABSENT
    sign = "+" if signed else ""
    return (f"{100 * value:{sign}z.2f}" if metric.fraction else f"{value:{sign}z.4g}").replace(
        "-", "−"
    )


def rounded(value: Any, metric: Metric) -> str:
    """As a paper prints it: points to one decimal, and anything else to four digits."""
    if pd.isna(value):
        return ABSENT
    text = f"{100 * value:z.1f}" if metric.fraction else f"{value:z#.4g}".rstrip(".")
    return text.replace("-", "−")


def interval(lower: str, upper: str) -> str:
    return "" if ABSENT in (lower, upper) else f"[{lower}, {upper}]"


def size(value: float) -> str:
    """Such as 258, 4.6k or 4.4M."""
    for suffix, unit in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= unit:
            return f"{value / unit:.{int(value < 100 * unit)}f}{suffix}"
    return f"{value:.0f}"


def seconds(value: float) -> str:
    return f"{value:.2g} s" if value < 10 else f"{value:,.0f} s"


def or_zero(value: Any) -> float:
    return 0.0 if pd.isna(value) else float(value)


def chunks[T](items: Sequence[T], most: int) -> list[list[T]]:
    return [list(items[at : at + most]) for at in range(0, len(items), most)]


def margin(value: float, metric: Metric) -> str:
    """With its unit, since a file takes 0.02 where a report shows 2 points."""
    if not metric.fraction:
        return f"{value:.4g}"
    return f"{100 * value:.4g} point{'s' * (round(100 * value, 4) != 1)}"


def units(name: str, metric: Metric) -> str:
    return f"{name}, points" if metric.fraction else name


def interval_columns(what: str, confidence: str) -> list[str]:
    return [what, f"Lower {confidence}", f"Upper {confidence}"]


def p_value(value: Any) -> str:
    return ABSENT if pd.isna(value) else "<1e-9" if value < 1e-9 else f"{value:.2g}"


def amount(value: Any) -> str:
    """A count in full, and a measurement to three digits."""
    if pd.isna(value):
        return ABSENT
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:.3g}"


def span(values: Any) -> str:
    """Whole numbers as `low–high`, or as one if they are all the same."""
    return "–".join(amount(value) for value in dict.fromkeys((min(values), max(values))))


def choice(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in values.items())


def brief(value: Any, metric: Metric, margin: Any) -> str:
    """A lead in few digits: points to one decimal, and other units a digit past the margin's."""
    if pd.isna(value):
        return ABSENT
    if metric.fraction:
        return f"{100 * value:+z.1f}".replace("-", "−")
    size = abs(value) if pd.isna(margin) else margin
    decimals = min(3 + (size < 0.001), max(0, 1 - floor(log10(size)))) if size else 0
    return f"{value:+z.{decimals}f}".replace("-", "−")


def scale(metric: Metric) -> int:
    """What turns a stored value into a shown one."""
    return 100 if metric.fraction else 1


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(names: Iterable[str], most: int = 1000) -> str:
    """`a, b and c`, or `a, b and 3 more`."""
    items = list(dict.fromkeys(names))
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def tally(verdicts: Iterable[str]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[name]} {name}" for name in GATE_VERDICTS if counts[name]) or "none"
