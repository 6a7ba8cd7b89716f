"""Curves along each swept axis: the scores, and beside them the map's leads."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from geoaft.report import numbers, regimes
from geoaft.report.figures.canvas import BAND, FAINT, WIDTH, Canvas, legend_height, marks
from geoaft.report.regimes import Sweep
from geoaft.report.roles import GEOMETRY, Role, role_of
from geoaft.report.summaries import Study

_HEIGHT, _PITCH, _LEFT = 112, 168, 44
_DASHES = ("-", "--", ":", "-.")
Styles = dict[str, dict[str, Any]]


def draw(study: Study) -> Canvas:
    lines, rule = regimes.sweeps(study.plan), study.plan.protocol.map
    styles = _styles(study, study.methods_in([name for line in lines for name in line.regimes]))
    top, width = legend_height(styles), WIDTH / 2 - _LEFT - 12
    canvas = Canvas(top + _PITCH * len(lines))
    canvas.legend(10, styles)
    for number, line in enumerate(lines):
        y, units = top + 20 + _PITCH * number, study.units(line.regimes[0])
        panels = [(_LEFT, f"{line.title}: test mean ({units})", _scores)]
        if rule and line.regimes[0] in study.comparisons:
            panels.append(
                (WIDTH // 2 + _LEFT, f"Lead of {rule.method} over each comparator", _leads)
            )
        for x, title, plot in panels:
            canvas.text(x - 36, y - 11, title, WIDTH / 2 - 16, 7.5)
            panel, room = canvas.panel(x, y, width, _HEIGHT), width / len(line.levels)
            plot(panel, study, line, styles)
            panel.set_xlim(-0.5, len(line.levels) - 0.5)
            panel.xaxis.set_visible(False)
            for place, level in enumerate(line.levels):
                at = (x + room * (place + 0.5), y + _HEIGHT + 9)
                canvas.text(*at, level, room - 3, 7, ha="center", c=FAINT)
            axis = line.axis + " (emulated)" * (line.axis == "precision")
            canvas.text(x + width / 2, y + _HEIGHT + 22, axis, width, 7.5, ha="center")
    return canvas


def _styles(study: Study, methods: list[str]) -> Styles:
    """Methods of one role share its colour and marker, and differ in dashes and fill."""
    seen: Counter[Role] = Counter()
    styles = {}
    for method in methods:
        role = role_of(study.plan, method)
        face = "white" if seen[role] % 2 else role.colour
        dashes, layer = _DASHES[seen[role] % len(_DASHES)], 3 if role is GEOMETRY else 2
        styles[method] = marks(role, linestyle=dashes, mfc=face, mew=0.8, ms=3.5, zorder=layer)
        seen[role] += 1
    return styles


def _scores(panel: Axes, study: Study, line: Sweep, styles: Styles) -> None:
    scale = numbers.scale(study.metric(line.regimes[0]))
    for method in study.cells[line.regimes[0]]:
        means = np.array([study.cells[name][method].mean for name in line.regimes], float)
        panel.plot(scale * means, **styles[method])


def _leads(panel: Axes, study: Study, line: Sweep, styles: Styles) -> None:
    scale = numbers.scale(study.metric(line.regimes[0]))
    margin = scale * (study.plan.map_margin(line.regimes[0]) or 0)
    panel.axhspan(-margin, margin, color=BAND, linewidth=0)
    panel.axhline(0, color=FAINT, linewidth=0.5)
    by_regime = (study.comparisons.get(name, []) for name in line.regimes)
    curves = [rows for rows in zip(*by_regime, strict=False) if rows[0].comparator in styles]
    for number, rows in enumerate(curves):
        places = np.arange(len(rows)) + 0.45 * ((number + 0.5) / len(curves) - 0.5)
        values = [(row.estimate, row.lower, row.upper) for row in rows]
        lead, low, high = scale * np.array(values, float).T
        style = styles[rows[0].comparator]
        panel.vlines(places, low, high, color=style["color"], linewidth=0.7)
        panel.plot(places, lead, linewidth=0.6, **style)
