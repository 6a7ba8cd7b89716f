"""A panel for each setting, and a row for each method: test scores, and leads seed by seed."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from geoaft.report import numbers
from geoaft.report.figures.canvas import COLUMN, FAINT, HEIGHT, INK, WIDTH, Canvas, width_of
from geoaft.report.figures.panel import Axis, Panel, rows
from geoaft.report.summaries import Study

_ROW, _ABOVE, _BELOW, _MOST_ROWS, _LABELS = 10, 24, 18, 40, 90
Place = Callable[[Axis], Panel]
"""Makes the panel, once its x axis is known."""


def scores(study: Study) -> Iterator[Canvas]:
    return _draw(study, lambda regime: f"test {study.plan.regimes[regime].main_metric}", _means)


def seeds(study: Study) -> Iterator[Canvas]:
    return _draw(study, lambda regime: f"lead of {study.subject(regime)}", _leads)


def _draw(
    study: Study, label: Callable[[str], str], plot: Callable[[Place, Study, str, list[str]], None]
) -> Iterator[Canvas]:
    names = list(study.plan.regimes)
    width, across = (
        (COLUMN, 1) if len(names) == 1 else (WIDTH, min(3 + (len(names) % 4 == 0), len(names)))
    )
    strips = [
        (strip, methods)
        for strip in numbers.chunks(names, across)
        for methods in numbers.chunks(study.methods_in(strip), _MOST_ROWS)
    ]
    left = 8 + min(_LABELS, max(width_of(name) for _, methods in strips for name in methods))
    step, pitch = (width - left) / across, _ABOVE + _BELOW
    tallest = pitch + _ROW * max(len(methods) for _, methods in strips)
    for part in numbers.chunks(strips, HEIGHT // tallest):
        canvas, y = Canvas(sum(pitch + _ROW * len(methods) for _, methods in part), width), 0
        for strip, methods in part:
            y, height = y + _ABOVE, _ROW * len(methods)
            for row, method in enumerate(methods):
                canvas.text(left - 6, y + _ROW * (row + 0.5), method, _LABELS, ha="right")
            for column, regime in enumerate(strip):
                x = left + step * column
                canvas.text(x, y - 16, study.title(regime), step - 4)
                canvas.text(x, y - 7, label(regime), step - 4, c=FAINT)
                place = partial(Panel, canvas, x, y, step - 12, height, y=rows(len(methods)))
                plot(place, study, regime, methods)
            y += height + _BELOW
        yield canvas


def _means(place: Place, study: Study, regime: str, methods: list[str]) -> None:
    found = [study.ranked[regime].get(method) for method in methods]
    values = np.array([(r.mean, r.lower, r.upper) if r else (None,) * 3 for r in found], float)
    mean, lower, upper = numbers.scale(study.metric(regime)) * values.T
    panel, places = place(Axis.linear(np.r_[mean, lower, upper], 3)), np.arange(len(methods))
    is_best = np.isin(methods, study.best(regime))
    _frame(panel, study, regime, methods)
    panel.strokes(lower, upper, places, color=FAINT, linewidth=0.8)
    for chosen, face in ((is_best, INK), (~is_best, "white")):
        panel.plot(
            mean[chosen], places[chosen], ls="", marker="o", ms=3.5, mfc=face, mec=INK, mew=0.6
        )


def _leads(place: Place, study: Study, regime: str, methods: list[str]) -> None:
    cells, metric, subject = study.cells[regime], study.metric(regime), study.subject(regime)
    own, scale = cells[subject].by_seed, numbers.scale(metric)
    leads = {
        row: metric.sign * scale * (own - other)
        for row, name in enumerate(methods)
        if name in cells and name != subject
        if own is not None and (other := cells[name].by_seed) is not None
    }
    margin, values = scale * (study.plan.map_margin(regime) or 0), np.array([*leads.values()])
    panel = place(Axis.linear(np.r_[-margin, margin, values.ravel()], 3))
    panel.shade_x(-margin, margin)
    _frame(panel, study, regime, methods)
    panel.plot([0, 0], [panel.y.low, panel.y.high], color=FAINT, linewidth=0.5)
    if leads:
        heights = np.add.outer(list(leads), np.linspace(-0.25, 0.25, values.shape[1]))
        panel.plot(
            values.ravel(), heights.ravel(), ls="", marker="o", ms=2.2, mew=0, color="#4d9bcb"
        )
        panel.plot(values.mean(1), list(leads), ls="", marker="|", ms=8, mew=1.2, color=INK)


def _frame(panel: Panel, study: Study, regime: str, methods: list[str]) -> None:
    places = np.arange(len(methods))
    panel.strokes(0 * places + panel.x.low, 0 * places + panel.x.high, places, linewidth=0.3)
    panel.draw_x()
    for row, method in enumerate(methods):
        if (cell := study.cells[regime].get(method)) and cell.mean is None:
            middle = panel.left + panel.width / 2
            panel.canvas.text(middle, float(panel.down(row)), "not run", ha="center")
