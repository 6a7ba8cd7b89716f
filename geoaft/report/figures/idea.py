"""The idea in a picture."""

from string import ascii_uppercase

import numpy as np

from geoaft.report.figures.canvas import BAND, FAINT, INK, WIDTH, Canvas
from geoaft.report.programme import Illustration
from geoaft.report.roles import GEOMETRY

_TINT = "#dcecf8"


def winners(picture: Illustration) -> list[Canvas]:
    """A panel per family. Every point that outscores the winning key is shaded: none is a key."""
    step = WIDTH / len(picture.views)
    side = step - 10
    canvas = Canvas(side + 18)
    for number, view in enumerate(picture.views):
        x, best = 5 + step * number, view.scores[view.winner]
        canvas.text(x, 7, f"{view.title} picks {ascii_uppercase[view.winner]}", size=8)
        box = (x / WIDTH, 2 / canvas.height, side / WIDTH, side / canvas.height)
        panel = canvas.figure.add_axes(box)
        field = np.array(view.field)
        grid = (np.linspace(*picture.extent, len(field)),) * 2
        levels = np.unique(np.quantile(field, [0.15, 0.35, 0.55, 0.75]))
        panel.contour(*grid, field, levels[levels < best], colors=BAND, linestyles="solid")
        panel.contourf(*grid, field, [best, field.max() + 1], colors=_TINT)
        panel.contour(*grid, field, [best], colors=GEOMETRY.colour, linestyles="solid")
        for index, key in enumerate(picture.keys):
            colour = GEOMETRY.colour if index == view.winner else FAINT
            panel.plot(*key, "o", color=colour, ms=6 if index == view.winner else 3)
            away = np.subtract(key, picture.query)
            across, up = key + 0.34 * away / np.hypot(*away)
            panel.text(across, up, ascii_uppercase[index], c=colour, ha="center", va="center")
        panel.plot(*picture.query, "*", color=INK, ms=9, mew=0)
        panel.text(picture.query[0], picture.query[1] - 0.5, "query", ha="center")
        panel.set(xticks=[], yticks=[], xlim=picture.extent, ylim=picture.extent)
        panel.spines[:].set(visible=True, color=BAND)
    return [canvas]
