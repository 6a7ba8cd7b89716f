"""What every figure shares: its printed size, the style, labels that fit, and saving."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D

from geoaft.report.figures import font

WIDTH, COLUMN, HEIGHT = 468, 228, 600
"""In points: a text width of 6.5 inches, one of two columns, and a page less its caption."""
INK, FAINT, RULE, BAND = "#1d2126", "#5d646d", "#d9dce0", "#eceef0"
SIZE = 7.0
"""Of type, in points. None is smaller."""
Style = dict[str, Any]
_LEGEND_ROOM, _LEGEND_ROW = 120, 11
_STYLE = {
    "font.size": SIZE,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "geoaft",  # the same ids, and so the same bytes, every time
    "pdf.fonttype": 42,  # journals refuse Type 3
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
}
# A browser gets fonts that it has, and that are narrower than the one measured.
_MEASURED_FONTS = rb"""(?<=font-family: )'DejaVu[\w ',]*(?=[;"][^<>]*>)"""
_SCREEN_FONTS = b"Helvetica, Arial, sans-serif"


def render(draw: Callable[[], Iterable[Canvas]], formats: Iterable[str]) -> list[dict[str, bytes]]:
    """Each part of a figure, by format."""
    style = _STYLE | {"font.family": font.families()}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser will find it
        return [{name: _saved(canvas.figure, name) for name in formats} for canvas in draw()]


def _saved(figure: Figure, name: str) -> bytes:
    undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
    figure.savefig(file := BytesIO(), format=name, metadata=undated[name])
    content = file.getvalue()
    return re.sub(_MEASURED_FONTS, _SCREEN_FONTS, content) if name == "svg" else content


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

    def box(self, x: float, y: float, width: float, height: float, fill: str) -> None:
        self.add(Rectangle((x, y), width, height, facecolor=fill, linewidth=0, zorder=0))

    def legend(self, entries: dict[str, Style]) -> None:
        """Along the top."""
        for label, x, row in _legend_places(entries, self.width):
            y = 7 + _LEGEND_ROW * row
            self.line((x, x + 7, x + 14), (y,) * 3, **entries[label] | {"markevery": [1]})
            self.text(x + 17, y, label, _LEGEND_ROOM)


def _legend_places(labels: Iterable[str], width: float) -> Iterator[tuple[str, float, int]]:
    x, row = 2.0, 0
    for label in labels:
        room = 25 + min(_LEGEND_ROOM, width_of(label))
        if x + room > width:
            x, row = 2.0, row + 1
        yield label, x, row
        x += room


def legend_height(labels: Iterable[str], width: float) -> float:
    rows = [row + 1 for *_, row in _legend_places(labels, width)]
    return 4 + _LEGEND_ROW * max(rows) if rows else 0
