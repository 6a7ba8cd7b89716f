"""How measured numbers are written, in the report and in the terminal alike."""

from typing import Any

import pandas as pd

from geoaft.measures import Metric

ABSENT = "–"


def score(value: Any, metric: Metric, signed: bool = False) -> str:
    """A fraction in points; anything else in its own units."""
    if pd.isna(value):
        return ABSENT
    sign = "+" if signed else ""
    return (f"{100 * value:{sign}z.2f}" if metric.fraction else f"{value:{sign}z.4g}").replace(
        "-", "−"
    )


def units(name: str, metric: Metric) -> str:
    return f"{name}, points" if metric.fraction else name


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
