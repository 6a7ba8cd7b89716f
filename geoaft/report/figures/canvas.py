"""What every figure shares: the style, panels placed in points, labels that fit, and saving."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from geoaft.report.figures import font
from geoaft.report.roles import Role

WIDTH = 680
INK, FAINT, RULE, BAND = "#1d2126", "#5d646d", "#d9dce0", "#eceef0"
SIZE = 8.0
_STYLE = {
    "font.size": SIZE,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "geoaft",  # the same ids, and so the same bytes, every time
    "pdf.fonttype": 42,  # journals refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.linewidth": 0.6,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 9),
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    **{f"{axis}tick.{key}": FAINT for axis in "xy" for key in ("color", "labelcolor")},
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
}
# A browser gets fonts that it has, and that are narrower than the one measured.
_MEASURED_FONTS = rb"""(?<=font-family: )'DejaVu[\w ',]*(?=[;"][^<>]*>)"""
_SCREEN_FONTS = b"Helvetica, Arial, sans-serif"


def render(draw: Callable[[], "Canvas"], formats: Iterable[str]) -> dict[str, bytes]:
    undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
    files = {}
    style = _STYLE | {"font.family": font.families()}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser will find it
        figure = draw().figure
        for name in formats:
            figure.savefig(file := BytesIO(), format=name, metadata=undated[name])
            files[name] = file.getvalue()
    return files | {"svg": re.sub(_MEASURED_FONTS, _SCREEN_FONTS, files["svg"])}


def width_of(text: str, size: float = SIZE) -> float:
    return size * sum(map(font.advance, text))


def fit(text: str, room: float, size: float = SIZE) -> str:
    """The text, with its middle left out if it is wider than `room`."""
    kept = len(text)
    short = text
    while kept > 2 and width_of(short, size) > room:
        kept -= 1
        short = f"{text[: kept - kept // 2]}…{text[-(kept // 2) :]}"
    return short


class Canvas:
    """A figure whose coordinates are points from its top left corner."""

    def __init__(self, height: float, width: float = WIDTH) -> None:
        self.width, self.height = width, height
        self.figure = Figure((width / 72, height / 72))
        self.points = (
            Affine2D().scale(1 / width, -1 / height).translate(0, 1) + self.figure.transFigure
        )

    def text(
        self, x: float, y: float, text: str, room: float = WIDTH, size: float = SIZE, **style: Any
    ) -> None:
        """One line, centred on y by its baseline so that a row's labels align in any font."""
        if text:
            shown = fit(text, room, size)
            self.figure.text(x, y + 0.35 * size, shown, size=size, transform=self.points, **style)

    def add(self, artist: Any) -> None:
        artist.set_transform(self.points)
        self.figure.add_artist(artist)

    def line(self, xs: Iterable[float], ys: Iterable[float], **style: Any) -> None:
        style = {"color": RULE, "linewidth": 0.6, **style}
        self.add(Line2D(list(xs), list(ys), **style))

    def panel(self, x: float, y: float, width: float, height: float, rows: int = 0) -> Axes:
        """With `rows`, y counts rows from the top and has no axis."""
        across, down = self.width, self.height
        box = (x / across, 1 - (y + height) / down, width / across, height / down)
        panel = self.figure.add_axes(box, facecolor="none")
        for axis in (panel.xaxis, panel.yaxis):  # or each draw measures the ticks to place a label
            axis.set_label_coords(0, 0)
        panel.xaxis.set_major_locator(MaxNLocator(max(3, int(width // 42)), steps=[1, 2, 5, 10]))
        panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if rows:
            panel.set_ylim(rows - 0.5, -0.5)
            panel.yaxis.set_visible(False)
            panel.spines["left"].set_visible(False)
        return panel

    def legend(self, y: float, entries: dict[str, dict[str, Any]]) -> None:
        for label, x, row in legend_places(entries):
            at = y + 12 * row
            self.line((x, x + 7, x + 14), (at,) * 3, markevery=[1], linewidth=1, **entries[label])
            self.text(x + 18, at, label, _LEGEND_ROOM, 7.5)


_LEGEND_ROOM = 150


def legend_places(labels: Iterable[str]) -> Iterator[tuple[str, float, int]]:
    x, row = 8.0, 0
    for label in labels:
        width = 26 + min(_LEGEND_ROOM, width_of(label, 7.5))
        if x + width > WIDTH:
            x, row = 8.0, row + 1
        yield label, x, row
        x += width


def legend_height(labels: Iterable[str]) -> float:
    return 22 + 12 * max((row for *_, row in legend_places(labels)), default=0)


def marks(role: Role, **style: Any) -> dict[str, Any]:
    return {"color": role.colour, "marker": role.marker, "linestyle": "none"} | style
