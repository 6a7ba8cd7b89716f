"""Test scores: paired by seed, and by teacher."""

import numpy as np
from matplotlib.axes import Axes

from geoaft.report import numbers, regimes
from geoaft.report.figures.canvas import (
    BAND,
    FAINT,
    INK,
    WIDTH,
    Canvas,
    legend_height,
    marks,
    width_of,
)
from geoaft.report.roles import ROLES, role_of
from geoaft.report.summaries import Study

_ROW, _ABOVE, _BELOW = 10.5, 28, 22


def seeds(study: Study) -> Canvas:
    """A panel per regime: the subject's lead over each other method, a dot for each seed."""
    names = list(study.plan.regimes)
    swept = len(study.plan.named(study.plan.regimes[names[0]].setting.stem))
    across = min((5, 4, 3), key=lambda n: (n % swept, -len(names) % n))  # keep sweeps in a row
    across = across if len(names) > 5 else len(names)
    strips = [names[at : at + across] for at in range(0, len(names), across)]
    others = [
        [m for m in study.methods_in(strip) if any(_is_other(study, r, m) for r in strip)]
        for strip in strips
    ]
    heights = [_ROW * max(1, len(methods)) for methods in others]
    left = 16 + min(130, max((width_of(m, 7.5) for each in others for m in each), default=0))
    step = min(290, (WIDTH - left) / across)
    canvas, y = Canvas(sum(heights) + (_ABOVE + _BELOW) * len(strips) + 14), 0.0
    for strip, methods, height in zip(strips, others, heights, strict=True):
        y += _ABOVE
        for row, method in enumerate(methods):
            canvas.text(left - 8, y + _ROW * (row + 0.5), method, 130, 7.5, ha="right")
        for column, regime in enumerate(strip):
            x, room = left + step * column, step - 14
            stem, subject = study.plan.regimes[regime].setting.stem, study.subject(regime)
            varies = len(study.subjects) > 1
            detail = subject if varies else regimes.constraint(study.plan, regime)
            canvas.text(x, y - 16, regimes.title(study.plan, regime) if varies else stem, room, 7.5)
            canvas.text(
                x, y - 6, detail or regimes.architecture(study.plan, regime), room + 8, 6.5, c=FAINT
            )
            _leads(canvas.panel(x, y, room, height, max(1, len(methods))), study, regime, methods)
        y += height + _BELOW
    label = f"Lead ({'; '.join(study.by_units())})"
    canvas.text(left + step * across / 2, y + 4, label, step * across, 7.5, ha="center")
    return canvas


def _is_other(study: Study, regime: str, method: str) -> bool:
    return method in study.cells[regime] and method != study.subject(regime)


def _leads(panel: Axes, study: Study, regime: str, methods: list[str]) -> None:
    cells, metric = study.cells[regime], study.metric(regime)
    own, scale = cells[study.subject(regime)].by_seed, numbers.scale(metric)
    rows, leads = [], []
    for row, method in enumerate(methods):
        if not _is_other(study, regime, method):
            continue
        if own is None or (other := cells[method].by_seed) is None:
            place = panel.get_yaxis_transform()
            panel.text(0.5, row, "not run", transform=place, ha="center", va="center", size=6.5)
        else:
            rows.append(row)
            leads.append(metric.sign * scale * (own - other))
    if margin := study.plan.map_margin(regime):
        panel.axvspan(-scale * margin, scale * margin, color=BAND, linewidth=0)
    panel.axvline(0, color=FAINT, linewidth=0.5)
    if leads:
        heights = np.add.outer(rows, np.linspace(-0.25, 0.25, len(leads[0])))
        panel.plot(np.ravel(leads), heights.ravel(), "o", ms=2.2, mew=0, color="#4d9bcb")
        panel.plot(np.mean(leads, 1), rows, "|", ms=8, mew=1.2, color=INK)


def teachers(study: Study) -> Canvas:
    """A row per teacher: each method's mean recovery, marked by its role."""
    plan, names = study.plan, study.teachers
    roles = [r for r in ROLES if any(role_of(plan, m) is r for m in study.methods_in(names))]
    legend = {role.title: marks(role) for role in roles}
    titles = [regimes.title(plan, name) for name in names]
    top, left = legend_height(legend), 18 + min(180, max(map(width_of, titles)))
    pitch = max(16, 4.2 * len(roles))
    canvas = Canvas(top + pitch * len(names) + 34)
    canvas.legend(10, legend)
    panel = canvas.panel(left, top, WIDTH - left - 14, pitch * len(names), len(names))
    for row, title in enumerate(titles):
        canvas.text(left - 10, top + pitch * (row + 0.5), title, 180, ha="right")
        canvas.line((8, WIDTH - 14), (top + pitch * row,) * 2, linewidth=0.4)
    for number, role in enumerate(roles):
        points = [
            (100 * cell.mean, row + 0.8 * ((number + 0.5) / len(roles) - 0.5))
            for row, name in enumerate(names)
            for cell in study.cells[name].values()
            if cell.mean is not None and role_of(plan, cell.method) is role
        ]
        panel.plot(*np.reshape(points, (-1, 2)).T, **marks(role))
    for end in (0, 100):
        panel.axvline(end, color=FAINT, linewidth=0.5, zorder=1)
    label = "Recovery, points: 0 is no adapter and 100 is the teacher"
    canvas.text((WIDTH + left) / 2, canvas.height - 9, label, size=7.5, ha="center")
    return canvas
