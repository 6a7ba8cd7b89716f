"""Each study's main metric, by method and by budget, as SVG."""

from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geoaft.report import numbers
from geoaft.report.summaries import Study

_STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "geoaft",  # the same ids, and so the same bytes, every time
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
}
_GEOMETRY, _OTHER = "#0b62a4", "#555555"
_LADDERS: list[dict[str, Any]] = [
    {"color": "#555555", "marker": "o"},
    {"color": "#d55e00", "marker": "s", "linestyle": "--"},
    {"color": "#009e73", "marker": "^", "linestyle": ":"},
]


def draw(kind: str, study: Study, regimes: list[str]) -> bytes:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = {"scores": _scores, "budgets": _budgets}[kind](study, regimes)
        figure.savefig(file := BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def _panels(study: Study, regimes: list[str], height: float, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure((1.8 + 1.9 * len(regimes), height), layout="constrained")
    panels = figure.subplots(1, len(regimes), squeeze=False, **shared)[0]
    for panel, regime in zip(panels, regimes, strict=True):
        panel.set_title(_label(regime), fontsize=9)
        panel.grid(axis="y", color="#e8e8e8")
        panel.tick_params(axis="y", length=0)
    return figure, panels


def _budgets(study: Study, regimes: list[str]) -> Figure:
    """A panel per regime: the mean score against trainable parameters, along each ladder."""
    rule = study.plan.protocol.kinds
    assert rule is not None
    figure, panels = _panels(study, regimes, 2.4)
    ladders = [(name, each.methods) for name, each in sorted(rule.against.items()) if each.methods]
    for panel, regime in zip(panels, regimes, strict=True):
        metric, lines = study.metric(regime), []
        for (name, methods), style in zip(ladders, cycle(_LADDERS)):
            lines += panel.plot(
                *_by_budget(study, regime, methods), label=_label(name), ms=4, **style
            )
        points = _by_budget(study, regime, rule.methods)
        lines += panel.plot(*points, "*", ms=11, color=_GEOMETRY, label="geometry", clip_on=False)
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.set_xlabel("trainable parameters")
    panels[0].set_ylabel(numbers.units(study.plan.regimes[regimes[0]].main_metric, metric))
    figure.legend(handles=lines, loc="outside right center", frameon=False)
    return figure


def _by_budget(study: Study, regime: str, methods: tuple[str, ...]) -> Any:
    cells = filter(None, map(study.cells[regime].get, methods))
    points = [(c.costs[0] or 0, c.by_seed.mean()) for c in cells if c.by_seed is not None]
    scale = 100 if study.metric(regime).fraction else 1
    return (np.reshape(sorted(points), (-1, 2)) * (1, scale)).T


def _scores(study: Study, regimes: list[str]) -> Figure:
    """A panel per regime: a dot for each final seed, and a bar at their mean."""
    methods = study.methods_in(regimes)
    figure, panels = _panels(study, regimes, 1 + 0.24 * len(methods), sharey=True)
    for panel, regime in zip(panels, regimes, strict=True):
        _draw_scores(panel, study, regime, methods)
    panels[0].set_yticks(range(len(methods)), [_label(name) for name in methods])
    panels[0].set_ylim(len(methods) - 0.5, -0.5)
    return figure


def _draw_scores(panel: Axes, study: Study, regime: str, methods: list[str]) -> None:
    metric = study.metric(regime)
    for cell in study.cells[regime].values():
        row = methods.index(cell.method)
        if cell.by_seed is None:
            panel.text(
                0.5, row, "not run", transform=panel.get_yaxis_transform(), ha="center", va="center"
            )
            continue
        values = cell.by_seed * (100 if metric.fraction else 1)
        colour = _GEOMETRY if study.plan.methods[cell.method].kind == "geoaft" else _OTHER
        panel.plot(
            values, row + np.linspace(-0.2, 0.2, len(values)), ".", ms=3, alpha=0.45, color=colour
        )
        panel.plot([values.mean()], [row], "|", ms=12, mew=2, color=colour)
    panel.set_xlabel(numbers.units(study.plan.regimes[regime].main_metric, metric))
    panel.locator_params(axis="x", nbins=4)


def _label(name: str) -> str:
    return name if len(name) <= 28 else f"{name[:13]}…{name[-14:]}"
