"""Each figure by its name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from geoaft.report.figures import costs, forest, idea, regime_map, scores, sweeps
from geoaft.report.figures.canvas import Canvas, render

FIGURES: dict[str, Callable[..., Canvas]] = {
    "regime-map": regime_map.draw,
    "axes": forest.growths,
    "winners": idea.winners,
    "residual": idea.residual,
    "gates": forest.gates,
    "pooled": forest.pooled,
    "seeds": scores.seeds,
    "teachers": scores.teachers,
    "sweeps": sweeps.draw,
    "costs": costs.costs,
    "budgets": costs.budgets,
}


def draw(name: str, *subject: Any, formats: tuple[str, ...] = ("svg", "pdf")) -> dict[str, bytes]:
    return render(partial(FIGURES[name], *subject), formats)
