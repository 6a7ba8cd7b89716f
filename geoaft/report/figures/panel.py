"""A plot within a canvas. A report has hundreds, and matplotlib's own axes would take minutes."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from geoaft.report import numbers
from geoaft.report.figures.canvas import BAND, FAINT, Canvas, width_of

Ticks = dict[float, str]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Ticks
    is_log: bool = False

    @classmethod
    def linear(cls, values: ArrayLike, most: int = 4) -> Axis:
        low, high = _span(values)
        pad = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 1
        low, high = low - pad, high + pad
        places = MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=2).tick_values(low, high)
        ticks = {t: f"{round(t, 12):z.6g}".replace("-", "−") for t in places if low <= t <= high}
        return cls(low, high, ticks)

    @classmethod
    def log(cls, values: ArrayLike) -> Axis:
        """Two to four round ticks, however narrow or wide the range."""
        low, high = _span(values, 1)
        pad = max(1.25, (high / low) ** 0.06)
        low, high = low / pad, high * pad
        decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
        for steps in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 4, 6, 8)):
            places = [tick for tick in np.outer(decades, steps).ravel() if low <= tick <= high]
            if len(places) > 1:
                break
        ticks = places[:: ceil(len(places) / 4) or 1]
        labels = (numbers.size(t).replace(".0", "") if t >= 1000 else f"{t:g}" for t in ticks)
        return cls(low, high, dict(zip(ticks, labels, strict=True)), is_log=True)

    @classmethod
    def of_levels(cls, labels: Iterable[str]) -> Axis:
        ticks: Ticks = dict(enumerate(labels))
        return cls(-0.5, len(ticks) - 0.5, ticks)

    def share(self, values: ArrayLike) -> NDArray[np.float64]:
        scale = np.log if self.is_log else np.asarray
        found = scale(np.asarray(values, float)) - scale(self.low)
        return np.asarray(found / (scale(self.high) - scale(self.low))).clip(0, 1)


def _span(values: ArrayLike, default: float = 0) -> tuple[float, float]:
    finite = np.extract(np.isfinite(np.asarray(values, float)), values)
    return (float(finite.min()), float(finite.max())) if len(finite) else (default, default)


@dataclass(frozen=True)
class Panel:
    canvas: Canvas
    left: float
    top: float
    width: float
    height: float
    x: Axis
    y: Axis

    def plot(self, xs: ArrayLike, ys: ArrayLike, **style: Any) -> None:
        self.canvas.line(self.across(xs), self.down(ys), **style)

    def strokes(self, starts: ArrayLike, stops: ArrayLike, rows: ArrayLike, **style: Any) -> None:
        """Level lines, as one broken line, which draws far faster than many."""
        xs = np.c_[starts, stops, np.full(np.shape(rows), np.nan)].ravel()
        self.plot(xs, np.repeat(rows, 3), **style)

    def across(self, xs: ArrayLike) -> Any:
        return self.left + self.width * self.x.share(xs)

    def down(self, ys: ArrayLike) -> Any:
        return self.top + self.height * (1 - self.y.share(ys))

    def shade_x(self, low: float, high: float) -> None:
        start, stop = self.across([low, high])
        self.canvas.box(start, self.top, stop - start, self.height, BAND)

    def shade_y(self, low: float, high: float) -> None:
        start, stop = self.down([high, low])
        self.canvas.box(self.left, start, self.width, stop - start, BAND)

    def draw_x(self, with_marks: bool = True) -> None:
        """A label that would touch the one before it is left out."""
        bottom, right = self.top + self.height, self.left + self.width
        self.canvas.line((self.left, right), (bottom,) * 2, color=FAINT)
        places, end = self.across(list(self.x.ticks)), -np.inf
        if with_marks:
            self.canvas.line(places, [bottom] * len(places), **_TICK, marker=3)
        room = 40 if with_marks else self.width / len(places) - 2
        for place, label in zip(places, self.x.ticks.values(), strict=True):
            half = min(room, width_of(label)) / 2
            if end < place - half and place + half < self.canvas.width:
                self.canvas.text(place, bottom + 8, label, room, ha="center", c=FAINT)
                end = place + half + 1

    def draw_y(self) -> None:
        self.canvas.line((self.left,) * 2, (self.top, self.top + self.height), color=FAINT)
        places = self.down(list(self.y.ticks))
        self.canvas.line([self.left] * len(places), places, **_TICK, marker=0)
        for place, label in zip(places, self.y.ticks.values(), strict=True):
            self.canvas.text(self.left - 4, place, label, 30, ha="right", c=FAINT)


_TICK: dict[str, Any] = {"color": FAINT, "linestyle": "none", "ms": 2.5, "mew": 0.6}


def rows(count: int) -> Axis:
    """From the top down."""
    return Axis(count - 0.5, -0.5, {})
