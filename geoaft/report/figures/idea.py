"""The idea in two pictures."""

from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from geoaft.report.figures.canvas import BAND, FAINT, INK, WIDTH, Canvas
from geoaft.report.programme import Illustration
from geoaft.report.roles import GEOMETRY

_TINT = "#dcecf8"
_ARROW: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 8, "shrinkA": 0, "lw": 0.8}


def winners(picture: Illustration) -> Canvas:
    """A panel per family. Every point that outscores the winning key is shaded: none is a key."""
    step = WIDTH / len(picture.views)
    side = step - 16
    canvas = Canvas(side + 30)
    for number, view in enumerate(picture.views):
        x, best = 8 + step * number, view.scores[view.winner]
        canvas.text(x, 11, f"{view.title} picks {ascii_uppercase[view.winner]}", size=9)
        panel = canvas.panel(x, 22, side, side)
        field = np.array(view.field)
        grid = (np.linspace(*picture.extent, len(field)),) * 2
        levels = np.unique(np.quantile(field, [0.15, 0.35, 0.55, 0.75]))
        panel.contour(*grid, field, levels[levels < best], colors=BAND, linestyles="solid")
        panel.contourf(*grid, field, [best, field.max() + 1], colors=_TINT)
        panel.contour(*grid, field, [best], colors=GEOMETRY.colour, linestyles="solid")
        for index, key in enumerate(picture.keys):
            colour = GEOMETRY.colour if index == view.winner else FAINT
            panel.plot(*key, "o", color=colour, ms=7 if index == view.winner else 4)
            away = np.subtract(key, picture.query)
            across, up = key + 0.27 * away / np.hypot(*away)
            panel.text(across, up, ascii_uppercase[index], c=colour, ha="center", va="center")
        panel.plot(*picture.query, "*", color=INK, ms=9, mew=0)
        panel.text(picture.query[0], picture.query[1] - 0.36, "query", size=7, ha="center")
        panel.set(xticks=[], yticks=[], xlim=picture.extent, ylim=picture.extent)
        panel.spines[:].set(visible=True, color=BAND)
    return canvas


def residual() -> Canvas:
    canvas = Canvas(132)
    upper, middle, lower = 30, 66, 102
    boxes = [
        (44, middle, 72, "q, k", "never changed", False),
        (310, upper, 170, "q · k / √d", "the pretrained score, frozen", False),
        (168, lower, 112, "u = Pq q, v = Pk k", "project to m dimensions", True),
        (310, lower, 124, "G = g(u, v) − row mean", "a geometry family", True),
        (448, lower, 104, "α · c · G", "the gate α starts at 0", True),
        (540, middle, 26, "+", "", False),
        (628, middle, 84, "softmax", "attention", False),
    ]
    for x, y, width, title, note, trained in boxes:
        face, edge = (_TINT, GEOMETRY.colour) if trained else (BAND, FAINT)
        height = 38 if note else width
        corner, style = (x - width / 2, y - height / 2), "round,pad=0,rounding_size=5"
        canvas.add(FancyBboxPatch(corner, width, height, boxstyle=style, fc=face, ec=edge, lw=0.7))
        canvas.text(x, y - 7 * bool(note), title, size=9.5, ha="center")
        canvas.text(x, y + 8, note, size=7.5, ha="center", c=FAINT)
    straight, rising, leaving = "arc3", "angle,angleA=90,angleB=0", "angle,angleA=0,angleB=90"
    for start, end, path in (
        ((44, middle - 19), (225, upper), rising),
        ((44, middle + 19), (112, lower), rising),
        ((224, lower), (248, lower), straight),
        ((372, lower), (396, lower), straight),
        ((395, upper), (540, middle - 13), leaving),
        ((500, lower), (540, middle + 13), leaving),
        ((553, middle), (586, middle), straight),
    ):
        canvas.add(FancyArrowPatch(start, end, connectionstyle=path, color=FAINT, **_ARROW))
    return canvas
