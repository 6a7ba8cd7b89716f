"""Forest plots: estimates with their intervals, a panel for each unit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from geoaft.gates.decisions import boundaries
from geoaft.measures import Metric
from geoaft.report import numbers
from geoaft.report.figures.canvas import BAND, FAINT, INK, WIDTH, Canvas, width_of
from geoaft.report.growth import GROWS, SHRINKS, Growth
from geoaft.report.pooled import Lead
from geoaft.report.summaries import Row, Study

_ROW, _AXIS, _RIGHT = 12.5, 40, 118
_GOOD, _BAD, _OPEN = ("#0072b2", "o"), ("#c25100", "X"), (FAINT, "o")
_SUMMARY = (INK, "D")
_LOOKS = {"passed": _GOOD, GROWS: _GOOD, "failed": _BAD, SHRINKS: _BAD}


class Bar(NamedTuple):
    labels: tuple[str, ...]
    outcome: str
    first: bool
    """Whether it starts a group, which shares its outcome."""
    row: Row
    metric: Metric
    claim: tuple[float, float | None] | None = None
    is_summary: bool = False

    @property
    def look(self) -> tuple[str, str]:
        return _SUMMARY if self.is_summary else _LOOKS.get(self.outcome, _OPEN)


def gates(study: Study) -> Canvas:
    groups: dict[str, list[Bar]] = {}
    columns = ("Gate", "Regime", "Method")[: 2 + (len({g[0].method for g in study.gates}) > 1)]
    for gate in study.gates:
        head, metric = gate[0], study.metric(gate[0].regime, gate[0].metric)
        what = "Change in lead" if head.kind == "regime_contrast" else "Lead"
        heads = (head.gate + " †" * head.amended, study.title(head.regime), head.method)[
            : len(columns)
        ]
        for row in gate:
            names = [name * (row is head) for name in heads]
            claim = boundaries(row.kind, row.margin)
            bar = Bar((*names, row.comparator), row.verdict, row is head, row, metric, claim)
            groups.setdefault(f"{what} ({numbers.units(row.metric, metric)})", []).append(bar)
    return _forest((*columns, "Comparator"), "Verdict", groups)


def growths(found: Sequence[Growth]) -> Canvas:
    groups: dict[str, list[Bar]] = {}
    for before, each in zip([None, *found], found, strict=False):
        row = each.contrast
        labels = ("" if before and before.axis == each.axis else each.axis, row.comparator)
        units = "points" if each.metric.fraction else row.metric
        bar = Bar(labels, each.reading, True, row, each.metric)
        groups.setdefault(f"Change in lead ({units})", []).append(bar)
    return _forest(("Axis", "Comparator"), "Reading", groups)


def pooled(leads: Sequence[Lead]) -> Canvas:
    groups: dict[str, list[Bar]] = {}
    for before, each in zip([None, *leads], leads, strict=False):
        first = not before or (before.gate, before.comparator) != (each.gate, each.comparator)
        labels = (each.gate * first, each.comparator * first, each.where)
        bar = Bar(labels, "", first, each, each.metric, is_summary=each.is_summary)
        groups.setdefault(f"Lead ({each.units})", []).append(bar)
    return _forest(("Gate", "Comparator", "Regime"), "", groups)


def _forest(columns: tuple[str, ...], outcome: str, groups: dict[str, list[Bar]]) -> Canvas:
    bars = [bar for group in groups.values() for bar in group]
    texts = zip(columns, *(bar.labels for bar in bars), strict=True)
    wanted = [min(300, max(width_of(text, 7) for text in column)) + 8 for column in texts]
    rooms = [width * min(1, 410 / sum(wanted)) for width in wanted]
    starts = [8 + sum(rooms[:number]) for number in range(len(rooms) + 1)]
    canvas = Canvas(20 + _ROW * len(bars) + _AXIS * len(groups) - 8)
    right = WIDTH - _RIGHT
    for x, title in zip([*starts[:-1], right + 56], [*columns, outcome], strict=True):
        canvas.text(x, 10, title, size=7.5, c=FAINT)
    y = 20.0
    for title, group in groups.items():
        width, height = right - starts[-1] - 8, _ROW * len(group)
        _draw(canvas.panel(starts[-1] + 4, y, width, height, len(group)), group)
        canvas.text(starts[-1] + width / 2, y + height + 23, title, 300, 7.5, ha="center")
        for bar in group:
            if bar.labels[0]:
                canvas.line((8, WIDTH - 8), (y, y), linewidth=0.4)
            y += _ROW
            for x, room, text in zip(starts, rooms, bar.labels, strict=False):
                canvas.text(x, y - _ROW / 2, text, room - 5, 7)
            estimate = numbers.score(bar.row.estimate, bar.metric, signed=True)
            canvas.text(right + 48, y - _ROW / 2, estimate, size=7, ha="right", c=FAINT)
            canvas.text(right + 56, y - _ROW / 2, bar.outcome * bar.first, size=7.5, c=bar.look[0])
        y += _AXIS
    return canvas


def _draw(panel: Axes, bars: list[Bar]) -> None:
    scales = np.array([[numbers.scale(bar.metric)] for bar in bars])
    values = scales * np.array([(b.row.estimate, b.row.lower, b.row.upper) for b in bars], float)
    claims = scales * np.array([bar.claim or (None, None) for bar in bars], float)
    ends = np.concatenate([[0], values.ravel(), claims.ravel()])
    pad = 0.05 * (np.nanmax(ends) - np.nanmin(ends)) or 1
    left, right, rows = np.nanmin(ends) - pad, np.nanmax(ends) + pad, np.arange(len(bars))
    panel.set_xlim(left, right)
    if bars[0].claim:
        stops = np.nan_to_num(claims[:, 1], nan=right)
        panel.plot(*_strokes(rows, claims[:, 0], stops), c=BAND, lw=_ROW - 2, solid_capstyle="butt")
        panel.plot(claims.ravel(), rows.repeat(2), "|", c=FAINT, ms=_ROW - 2, mew=0.7)
    panel.axvline(0, color=INK, linewidth=0.5)
    for look in (_GOOD, _BAD, _OPEN, _SUMMARY):
        chosen = np.array([bar.look is look for bar in bars])
        (colour, marker), (estimate, lower, upper) = look, values[chosen].T
        panel.plot(*_strokes(rows[chosen], lower, upper), color=colour, linewidth=1.2)
        face = "white" if look is _OPEN else colour
        panel.plot(estimate, rows[chosen], marker, c=colour, mfc=face, mew=0.8, ms=4.5)


def _strokes(rows: Any, starts: Any, stops: Any) -> tuple[Any, Any]:
    """Level strokes as one broken line, which draws far faster than many."""
    return np.c_[starts, stops, np.full(len(rows), np.nan)].ravel(), rows.repeat(3)
