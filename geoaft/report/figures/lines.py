"""A panel for each setting, and a line or a mark for each method: curves, rates, costs, sweeps."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from geoaft.report import numbers, regimes
from geoaft.report.curves import Curves
from geoaft.report.figures.canvas import COLUMN, FAINT, HEIGHT, WIDTH, Canvas, Style, legend_height
from geoaft.report.figures.panel import Axis, Panel
from geoaft.report.roles import GEOMETRY
from geoaft.report.summaries import Study
from geoaft.report.tuning import by_rate

_PITCH, _LEFT, _ABOVE, _BELOW = 122, 35, 25, 26
_MARKERS = "os^Dv<>P*Xpdh"
_DASHES = ("-", "--", ":", "-.")
Points = Mapping[float, float]


@dataclass(frozen=True)
class Plot:
    title: str
    y_label: str
    x_label: str
    lines: Mapping[str, Points]
    x_axis: Callable[[list[float]], Axis] = Axis.linear
    levels: tuple[str, ...] = ()
    """Names for the places 0, 1, 2… on the x axis."""
    band: float | None = None
    """Shaded, on both sides of zero."""
    intervals: Mapping[str, Mapping[float, tuple[float, float]]] | None = None


def rates(study: Study) -> Iterator[Canvas]:
    plots = []
    for regime in study.plan.regimes:
        name = study.plan.selects_by(regime)
        lines = _scaled(by_rate(study, regime), numbers.scale(study.metric(regime, name)))
        plots.append(
            Plot(study.title(regime), f"validation {name}", "learning rate", lines, Axis.log)
        )
    return _draw(study, plots)


def curves(study: Study, found: Curves) -> Iterator[Canvas]:
    plots = []
    for regime, lines in found.items():
        label = f"validation {study.plan.regimes[regime].main_metric}"
        scaled = _scaled(lines, numbers.scale(study.metric(regime)))
        plots.append(Plot(study.title(regime), label, "step", scaled))
    return _draw(study, plots)


def losses(study: Study, found: Curves) -> Iterator[Canvas]:
    plots = [Plot(study.title(r), "training loss", "step", lines) for r, lines in found.items()]
    return _draw(study, plots, markevery=4)


def costs(study: Study) -> Iterator[Canvas]:
    plots = []
    for regime, cells in study.cells.items():
        scale, main = numbers.scale(study.metric(regime)), study.plan.regimes[regime].main_metric
        points = {
            method: {spent: scale * cell.mean}
            for method, cell in cells.items()
            if cell.mean is not None and (spent := cell.costs["trainable_parameters"])
        }
        plots.append(Plot(study.title(regime), f"test {main}", "parameters", points, Axis.log))
    return _draw(study, plots, linestyle="none", ms=4.5)


def sweeps(study: Study) -> Iterator[Canvas]:
    """For each swept axis, the scores and then the map's leads."""
    plots = []
    for sweep in regimes.sweeps(study.plan):
        first, places = sweep.regimes[0], list(enumerate(sweep.regimes))
        scale, main = numbers.scale(study.metric(first)), study.plan.regimes[first].main_metric
        axis = sweep.axis + " (emulated)" * (sweep.axis == "precision")
        means: dict[str, Points] = {
            method: {
                n: _number(study.cells[name][method].mean)
                for n, name in places
                if method in study.cells[name]
            }
            for method in study.cells[first]
        }
        scores = Plot(sweep.title, f"test {main}", axis, _scaled(means, scale), levels=sweep.levels)
        plots.append(scores)
        leads: dict[str, dict[float, float]] = {}
        ends: dict[str, dict[float, tuple[float, float]]] = {}
        for n, row in ((n, row) for n, name in places for row in study.comparisons.get(name, ())):
            if study.is_mapped and row.comparator in means and row.metric == main:
                leads.setdefault(row.comparator, {})[n] = scale * row.estimate
                ends.setdefault(row.comparator, {})[n] = (scale * row.lower, scale * row.upper)
        label, band = f"lead of {study.subject(first)}", scale * (study.plan.map_margin(first) or 0)
        plots.append(replace(scores, y_label=label, lines=leads, band=band, intervals=ends))
    return _draw(study, plots, across=2)


def _number(value: float | None) -> float:
    return np.nan if value is None else value


def _scaled(lines: Mapping[str, Points], scale: float) -> dict[str, Points]:
    return {name: {x: scale * y for x, y in points.items()} for name, points in lines.items()}


def styles(study: Study) -> dict[str, Style]:
    """A role has one colour. No two methods of a figure have one marker and one fill."""
    found: dict[str, Style] = {}
    for number, method in enumerate(study.methods_in(list(study.plan.regimes))):
        role, (turn, shape) = study.role(method), divmod(number, len(_MARKERS))
        alike = sum(study.role(other) is role for other in found)
        found[method] = {
            "color": role.colour,
            "marker": _MARKERS[shape],
            "mfc": role.colour if turn % 2 else "none",  # so that one mark does not hide another
            "linestyle": _DASHES[alike % len(_DASHES)],
            "zorder": 3 if role is GEOMETRY else 2,
        } | {"ms": 3.2, "mew": 0.7, "linewidth": 0.8}
    return found


def _draw(study: Study, plots: list[Plot], across: int = 0, **look: object) -> Iterator[Canvas]:
    """In as many parts as a page's height, and the number of distinct marks, need."""
    every = {name: style | look for name, style in styles(study).items()}
    for methods in numbers.chunks(list(every), 2 * len(_MARKERS)):
        shown = [plot for plot in plots if plot.lines.keys() & methods]
        legend = {name: every[name] for name in methods if any(name in p.lines for p in shown)}
        width = WIDTH if len(shown) > 1 else COLUMN
        columns = min(len(shown), across or _across(len(shown)))
        top = legend_height(legend, width)
        for part in numbers.chunks(shown, max(1, columns * int((HEIGHT - top) // _PITCH))):
            canvas = Canvas(top + _PITCH * ceil(len(part) / columns), width)
            canvas.legend(legend)
            for number, plot in enumerate(part):
                row, column = divmod(number, columns)
                corner = (width / columns * column, top + _PITCH * row)
                _plot(canvas, plot, legend, *corner, width / columns)
            yield canvas


def _across(panels: int) -> int:
    """So that the last row is full, where that is easy."""
    return 2 if panels == 4 else 4 if panels % 4 == 0 and panels % 3 else 3


def _plot(
    canvas: Canvas, plot: Plot, legend: dict[str, Style], x: float, y: float, width: float
) -> None:
    lines = {name: points for name, points in plot.lines.items() if name in legend}
    ends = [end for name in lines for pair in _ends(plot, name).values() for end in pair]
    heights = [*(v for points in lines.values() for v in points.values()), *ends]
    heights += [] if plot.band is None else [-plot.band, plot.band]
    places = [place for points in lines.values() for place in points]
    axes = Axis.of_levels(plot.levels) if plot.levels else plot.x_axis(places), Axis.linear(heights)
    panel = Panel(canvas, x + _LEFT, y + _ABOVE, width - _LEFT - 9, _PITCH - _ABOVE - _BELOW, *axes)
    canvas.text(x + 2, y + 7, plot.title, width - 8, 7.5)
    canvas.text(x + 2, y + 16, plot.y_label, width - 8, c=FAINT)
    middle = panel.left + panel.width / 2
    canvas.text(middle, y + _PITCH - 8, plot.x_label, panel.width, ha="center", c=FAINT)
    if plot.band is not None:
        panel.shade_y(-plot.band, plot.band)
        panel.plot([axes[0].low, axes[0].high], [0, 0], color=FAINT, linewidth=0.5)
    panel.draw_x(with_marks=not plot.levels)
    panel.draw_y()
    for number, (name, points) in enumerate(lines.items()):
        shift = 0.4 * ((number + 0.5) / len(lines) - 0.5) * bool(plot.intervals)
        panel.plot(np.add(list(points), shift), list(points.values()), **legend[name])
        if bars := _ends(plot, name):
            ys = [end for pair in bars.values() for end in (*pair, np.nan)]
            panel.plot(np.repeat(list(bars), 3) + shift, ys, color=legend[name]["color"])


def _ends(plot: Plot, name: str) -> Mapping[float, tuple[float, float]]:
    return (plot.intervals or {}).get(name, {})
