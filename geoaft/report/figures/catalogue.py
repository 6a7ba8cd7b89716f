"""Each figure by its name."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from geoaft.report.figures import forest, idea, lines, regime_map, scores
from geoaft.report.figures.canvas import Canvas, render

FIGURES: dict[str, Callable[..., Iterable[Canvas]]] = {
    "regime-map": regime_map.overview,
    "winners": idea.winners,
    "map": regime_map.of_study,
    "scores": scores.scores,
    "seeds": scores.seeds,
    "gates": forest.gates,
    "pooled": forest.pooled,
    "axes": forest.growths,
    "curves": lines.curves,
    "losses": lines.losses,
    "rates": lines.rates,
    "sweeps": lines.sweeps,
    "costs": lines.costs,
}


def draw(
    name: str, *subject: Any, formats: tuple[str, ...] = ("svg", "pdf")
) -> list[dict[str, bytes]]:
    """By format, each of the parts that keep it within a page."""
    return render(partial(FIGURES[name], *subject), formats)
