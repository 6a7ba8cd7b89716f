"""Forest plots: estimates with their intervals, a panel for each unit."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from geoaft.gates.decisions import boundaries
from geoaft.measures import Metric
from geoaft.report import numbers
from geoaft.report.figures.canvas import BAND, FAINT, HEIGHT, INK, WIDTH, Canvas, width_of
from geoaft.report.figures.panel import Axis, Panel, rows
from geoaft.report.growth import GROWS, SHRINKS
from geoaft.report.pooled import Lead
from geoaft.report.summaries import Row, Study

_ROW, _AXIS, _RIGHT, _LABELS = 10.5, 30, 46, 150
_GOOD, _BAD, _OPEN = ("#0072b2", "o"), ("#c25100", "X"), (FAINT, "o")
_SUMMARY = (INK, "D")
_LOOKS = {"passed": _GOOD, GROWS: _GOOD, "failed": _BAD, SHRINKS: _BAD}


class Bar(NamedTuple):
    label: str
    row: Row
    metric: Metric
    look: tuple[str, str]
    claim: tuple[float, float | None] | None = None


class Group(NamedTuple):
    """Bars under one heading."""

    units: str
    heading: str
    outcome: str
    bars: list[Bar]


def gates(study: Study) -> Iterator[Canvas]:
    groups = []
    for gate in study.gates:
        head, metric = gate[0], study.metric(gate[0].regime, gate[0].metric)
        what = "Change in lead" if head.kind == "regime_contrast" else "Lead"
        look, claim = _LOOKS.get(head.verdict, _OPEN), boundaries(head.kind, head.margin)
        bars = [
            Bar(f"{row.method} over {row.comparator}", row, metric, look, claim) for row in gate
        ]
        heading = f"{head.gate}{' †' * head.amended}, in {study.title(head.regime)}"
        groups.append(Group(f"{what} ({_units(head.metric, metric)})", heading, head.verdict, bars))
    return _forest(groups)


def growths(study: Study) -> Iterator[Canvas]:
    groups = []
    for axis, members in groupby(study.growths, lambda each: each.axis):
        bars = [
            Bar(f"over {e.contrast.comparator}", e.contrast, e.metric, _LOOKS.get(e.reading, _OPEN))
            for e in members
        ]
        units = _units(bars[0].row.metric, bars[0].metric)
        groups.append(Group(f"Change in lead ({units})", axis, "", bars))
    return _forest(groups)


def pooled(leads: Sequence[Lead]) -> Iterator[Canvas]:
    groups = []
    for (gate, other, units), members in groupby(leads, lambda e: (e.gate, e.comparator, e.units)):
        bars = [Bar(e.where, e, e.metric, _SUMMARY if e.is_summary else _OPEN) for e in members]
        groups.append(Group(f"Lead ({units})", f"{gate}, against {other}", "", bars))
    return _forest(groups)


def _units(name: str, metric: Metric) -> str:
    return "points" if metric.fraction else name


def _forest(groups: list[Group]) -> Iterator[Canvas]:
    left = 14 + min(_LABELS, max(width_of(bar.label) for group in groups for bar in group.bars))
    for page in _pages(groups):
        canvas, y = Canvas(_height(page)), 0.0
        for units, members in groupby(page, lambda group: group.units):
            y = _panel(canvas, list(members), left, y)
            canvas.text((left + WIDTH - _RIGHT) / 2, y + 18, units, 300, ha="center")
            y += _AXIS
        yield canvas


def _pages(groups: list[Group]) -> Iterator[list[Group]]:
    order, page = list(dict.fromkeys(group.units for group in groups)), list[Group]()
    for group in sorted(groups, key=lambda each: order.index(each.units)):
        for bars in numbers.chunks(group.bars, int((HEIGHT - _AXIS) / _ROW) - 1):
            if _height([*page, part := group._replace(bars=bars)]) > HEIGHT:
                yield page
                page = []
            page.append(part)
    yield page


def _height(page: list[Group]) -> float:
    return sum(_ROW * (1 + len(g.bars)) for g in page) + _AXIS * len({g.units for g in page})


def _panel(canvas: Canvas, groups: list[Group], left: float, top: float) -> float:
    """Return where it ends."""
    bars, places, row = [], [], 0
    for group in groups:
        y = top + _ROW * row
        canvas.line((2, WIDTH - 2), (y + 0.5,) * 2, linewidth=0.4)
        canvas.text(2, y + _ROW / 2 + 0.5, group.heading, WIDTH - 70)
        colour = _LOOKS.get(group.outcome, _OPEN)[0]
        canvas.text(WIDTH - 2, y + _ROW / 2 + 0.5, group.outcome, ha="right", c=colour)
        for row, bar in enumerate(group.bars, row + 1):  # noqa: B020
            y, estimate = top + _ROW * (row + 0.5), bar.row.estimate
            canvas.text(10, y, bar.label, _LABELS, c=FAINT)
            canvas.text(
                WIDTH - 2, y, numbers.score(estimate, bar.metric, True), ha="right", c=FAINT
            )
            bars.append(bar)
            places.append(row)
        row += 1
    scales = np.array([[numbers.scale(bar.metric)] for bar in bars])
    values = scales * np.array([(b.row.estimate, b.row.lower, b.row.upper) for b in bars], float)
    claims = scales * np.array([bar.claim or (None, None) for bar in bars], float)
    axis = Axis.linear(np.r_[0, values.ravel(), claims.ravel()], 6)
    panel = Panel(canvas, left, top, WIDTH - _RIGHT - left, _ROW * row, axis, rows(row))
    _draw(panel, bars, np.array(places), values, claims)
    return top + panel.height


def _draw(
    panel: Panel, bars: list[Bar], places: np.ndarray, values: np.ndarray, claims: np.ndarray
) -> None:
    stops = np.nan_to_num(claims[:, 1], nan=panel.x.high)
    panel.strokes(claims[:, 0], stops, places, color=BAND, linewidth=_ROW, solid_capstyle="butt")
    panel.plot(0 * places, places, ls="", marker="|", color=INK, ms=_ROW, mew=0.5)
    panel.draw_x()
    for look in (_GOOD, _BAD, _OPEN, _SUMMARY):
        chosen = np.array([bar.look is look for bar in bars])
        (colour, marker), (estimate, lower, upper) = look, values[chosen].T
        face = "white" if look is _OPEN else colour
        panel.strokes(lower, upper, places[chosen], color=colour, linewidth=1.1)
        panel.plot(estimate, places[chosen], ls="", marker=marker, color=colour, mfc=face, mew=0.7)
