"""Quality against what it costs."""

from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FixedLocator, NullLocator

from geoaft.protocol.schema import BASE
from geoaft.report import numbers, regimes
from geoaft.report.figures.canvas import FAINT, WIDTH, Canvas, legend_height, marks
from geoaft.report.measurements import COSTS
from geoaft.report.roles import GEOMETRY, ROLES, UNADAPTED, Role, role_of
from geoaft.report.summaries import Study

_SHOWN = ("trainable_parameters", "stored_bytes", "wall_seconds", "peak_memory_bytes")
_LEFT, _HEIGHT = 44, 105


def costs(study: Study) -> Canvas:
    """A row per metric, and a panel per cost: each cell's gain over no adapter."""
    groups = study.by_units(study.trained_here)
    used = {
        role_of(study.plan, method) for _, method in study.plan.built_in_pairs() if method != BASE
    }
    roles = [role for role in ROLES if role in used]
    legend = {role.title: marks(role) for role in roles}
    top, step = legend_height(legend), (WIDTH - _LEFT) / len(_SHOWN)
    canvas = Canvas(top + (_HEIGHT + 50) * len(groups))
    canvas.legend(10, legend)
    for row, (units, names) in enumerate(groups.items()):
        y = top + 16 + (_HEIGHT + 50) * row
        canvas.text(8, y - 11, f"Gain over no adapter ({units})", size=7.5)
        gains = [gain for regime in names for gain in _gains(study, regime)]
        values = [0.0, *(gain for _, gain, _ in gains)]
        pad = 0.06 * (max(values) - min(values)) or 1
        for column, cost in enumerate(_SHOWN):
            x = _LEFT + step * column
            panel = canvas.panel(x, y, step - 18, _HEIGHT)
            panel.set_ylim(min(values) - pad, max(values) + pad)
            panel.yaxis.set_visible(not column)
            panel.axhline(0, color=UNADAPTED.colour, linewidth=0.5)
            for role in roles:
                points = [(c[cost], g) for r, g, c in gains if r is role and (c[cost] or 0) > 0]
                if points:
                    panel.plot(*np.array(points).T, **marks(role, ms=4.2, mew=0, alpha=0.8))
            _logarithmic(panel, [c[cost] or 0 for *_, c in gains])
            canvas.text(x + step / 2 - 9, y + _HEIGHT + 22, COSTS[cost], size=7.5, ha="center")
    return canvas


def _gains(study: Study, regime: str) -> list[tuple[Role, float, dict[str, float | None]]]:
    metric, base = study.metric(regime), study.cells[regime][BASE].mean
    scale = metric.sign * numbers.scale(metric)
    return [
        (role_of(study.plan, method), scale * (cell.mean - base), cell.costs)
        for method, cell in study.cells[regime].items()
        if method != BASE and cell.mean is not None and base is not None
    ]


def _logarithmic(panel: Axes, values: list[float]) -> None:
    """Two to four round ticks, however narrow or wide the range."""
    positive = [value for value in values if value > 0] or [1]
    pad = max(1.6, (max(positive) / min(positive)) ** 0.06)
    low, high = min(positive) / pad, max(positive) * pad
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    for steps in ((1,), (1, 3), (1, 2, 5)):
        ticks = [tick for tick in np.outer(decades, steps).ravel() if low <= tick <= high]
        if len(ticks) > 1:
            break
    panel.set(xscale="log", xlim=(low, high))
    panel.xaxis.set_major_locator(FixedLocator(ticks[:: ceil(len(ticks) / 4) or 1]))
    panel.xaxis.set_minor_locator(NullLocator())
    short = EngFormatter(sep="")
    panel.xaxis.set_major_formatter(lambda x, _: short(x) if x >= 1000 else f"{x:g}")


def budgets(study: Study) -> Canvas:
    """A panel per regime: the mean score against trainable parameters, along each ladder."""
    rule = study.plan.protocol.kinds
    assert rule is not None
    names = list(dict.fromkeys(row.regime for row in study.kinds if row.regime in study.cells))
    ladders = {"geometry": (rule.methods, marks(GEOMETRY, ms=6, zorder=3))}
    dashes = cycle(("-", "--", ":"))
    for name, ladder in sorted(rule.against.items()):
        if ladder.methods:
            role = role_of(study.plan, ladder.methods[0])
            ladders[f"{name} ladder"] = (ladder.methods, marks(role, ms=3, linestyle=next(dashes)))
    top, step, pitch = legend_height(ladders), (WIDTH - 8) / 5, 108
    canvas = Canvas(top + pitch * ceil(len(names) / 5) + 14)
    canvas.legend(10, {name: style for name, (_, style) in ladders.items()})
    for number, regime in enumerate(names):
        x, y = 36 + step * (number % 5), top + 16 + pitch * (number // 5)
        canvas.text(x, y - 8, regimes.title(study.plan, regime), step - 32, 7.5)
        panel, counts = canvas.panel(x, y, step - 38, pitch - 38), []
        scale = numbers.scale(study.metric(regime))
        for methods, style in ladders.values():
            cells = filter(None, map(study.cells[regime].get, methods))
            found = ((cell.costs["trainable_parameters"], cell.mean) for cell in cells)
            points = sorted(
                (size, scale * mean) for size, mean in found if size and mean is not None
            )
            panel.plot(*np.reshape(points, (-1, 2)).T, **style)
            counts += [size for size, _ in points]
        panel.margins(y=0.1)
        _logarithmic(panel, counts)
    label = f"Mean test score ({numbers.listing(study.by_units())}) against trainable parameters"
    canvas.text(WIDTH / 2, canvas.height - 9, label, size=7.5, ha="center", c=FAINT)
    return canvas
