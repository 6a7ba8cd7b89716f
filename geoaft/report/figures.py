"""Each study's main metric by method and regime, as SVG."""

from io import BytesIO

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


def scores_figure(study: Study, regimes: list[str]) -> bytes:
    """A panel per regime: a dot for each final seed, and a bar at their mean."""
    methods = list(study.plan.methods)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((1.8 + 1.9 * len(regimes), 1 + 0.24 * len(methods)), layout="constrained")
        panels = figure.subplots(1, len(regimes), sharey=True, squeeze=False)[0]
        for panel, regime in zip(panels, regimes, strict=True):
            _draw(panel, study, regime)
        panels[0].set_yticks(range(len(methods)), [_label(name) for name in methods])
        panels[0].set_ylim(len(methods) - 0.5, -0.5)
        figure.savefig(file := BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def _draw(panel: Axes, study: Study, regime: str) -> None:
    metric = study.metric(regime)
    for row, cell in enumerate(study.cells[regime]):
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
    panel.set_title(_label(regime), fontsize=9)
    panel.set_xlabel(numbers.units(study.plan.regimes[regime].main_metric, metric))
    panel.grid(axis="y", color="#e8e8e8")
    panel.tick_params(axis="y", length=0)
    panel.locator_params(axis="x", nbins=4)


def _label(name: str) -> str:
    return name if len(name) <= 28 else f"{name[:13]}…{name[-14:]}"
