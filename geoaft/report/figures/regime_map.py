"""The regime map as one picture, for papers and the README."""

from collections.abc import Iterator

from matplotlib.collections import PolyCollection

from geoaft.report.figures.canvas import FAINT, INK, Canvas, width_of
from geoaft.report.figures.font import WHOLE
from geoaft.report.regime_map import SHADES, Block, Line, RegimeMap, Tile
from geoaft.report.roles import Role

_ROW, _HEAD, _TOP, _GAP, _EDGE = 13, 25, 26, 4, 8
_SLOT, _ALL, _SMALL = 44, 52, 6.5
Box = tuple[float, float, float, float, str]


def draw(found: RegimeMap) -> Canvas:
    left = _EDGE + max(190, *(sum(_rooms(line)) for line in found.lines))
    places, x = {}, left + _ALL + 3 * _GAP
    for role, slots in found.columns.items():
        places[role] = (x, max(_SLOT * slots, width_of(role.title.split()[0], 7) + 2))
        x += places[role][1] + _GAP
    height = _TOP + _HEAD * len(found.blocks) + _ROW * len(found.lines) + 54
    height += 10 * len(found.caveats)
    canvas = Canvas(height, max(x + _EDGE, 540))
    _title(canvas, "Pays?", left, _ALL)
    for role, place in places.items():
        _title(canvas, role.title, *place)
    y = float(_TOP)
    boxes: list[Box] = []
    for block in found.blocks:
        _heading(canvas, block, y, left, places)
        y += _HEAD
        for line in block.lines:
            middle, (stem, about, constraint) = y + _ROW / 2, _rooms(line)
            canvas.text(_EDGE, middle, line.stem, stem - _GAP, 7.5)
            canvas.text(_EDGE + stem, middle, line.about, about - _GAP, _SMALL, c=FAINT)
            canvas.text(left - _GAP, middle, line.constraint, constraint - _GAP, 7.5, ha="right")
            boxes += _tiles(canvas, [line.overall], y, left, _ALL, _ALL)
            for role, place in places.items():
                boxes += _tiles(canvas, block.slots(line, role), y, *place)
            y += _ROW
    boxes += _legend(canvas, found, y + 10)
    corners = [[(a, b), (a + w, b), (a + w, b + h), (a, b + h)] for a, b, w, h, _ in boxes]
    canvas.add(PolyCollection(corners, facecolors=[box[-1] for box in boxes], linewidths=0))
    return canvas


def _rooms(line: Line) -> list[float]:
    labels = ((line.stem, 7.5, 110), (line.about, _SMALL, 190), (line.constraint, 7.5, 130))
    return [min(most, width_of(text, size)) + 6 if text else 0 for text, size, most in labels]


def _centres(count: int, x: float, width: float) -> list[float]:
    return [x + width / 2 + _SLOT * (number - (count - 1) / 2) for number in range(count)]


def _title(canvas: Canvas, title: str, x: float, width: float) -> None:
    lines = [title] if width_of(title, 7) <= width else title.split()
    for row, text in enumerate(reversed(lines)):
        canvas.text(x + width / 2, _TOP - 7 - 9 * row, text, size=7, ha="center")


def _heading(
    canvas: Canvas, block: Block, y: float, left: float, places: dict[Role, tuple[float, float]]
) -> None:
    canvas.line((_EDGE, canvas.width - _EDGE), (y + 3, y + 3), color=INK, linewidth=0.4)
    middle, name = y + 15, 1.15 * min(110, width_of(block.study.name))
    canvas.text(_EDGE, middle, block.study.name, 110, weight="bold", family=WHOLE)
    canvas.text(_EDGE + name + 6, middle, block.heading, left + _ALL - name - 14, 7, c=FAINT)
    for role, (x, width) in places.items():
        names = block.names(role)
        for comparator, centre in zip(names, _centres(len(names), x, width), strict=True):
            head, bar, tail = comparator.rpartition("_")
            lines = [comparator] if width_of(comparator, 5.5) < _SLOT - 1 else [tail, head + bar]
            for row, text in enumerate(lines):
                at = (centre, y + _HEAD - 5 - 7 * row)
                canvas.text(*at, text, _SLOT - 1, 5.5, ha="center", c=FAINT)


def _tiles(
    canvas: Canvas, tiles: list[Tile | None], y: float, x: float, width: float, size: float = _SLOT
) -> Iterator[Box]:
    for tile, centre in zip(tiles, _centres(len(tiles), x, width), strict=True):
        if tile and tile.registered:
            colour = INK if tile.decided else FAINT
            canvas.text(centre, y + _ROW / 2, tile.text, size=_SMALL, ha="center", c=colour)
            yield centre - size / 2 + 0.5, y + 0.5, size - 1, _ROW - 1, tile.fill


def _legend(canvas: Canvas, found: RegimeMap, y: float) -> Iterator[Box]:
    x = float(_EDGE)
    for label, fill in found.legend().items():
        width = width_of(label, 7) + 10
        canvas.text(x + width / 2, y + _ROW / 2, label, size=7, ha="center")
        yield x, y, width, _ROW, fill
        x += width + _GAP
    notes = (
        "Mean paired lead on test data; fractions are in points. * The interval excludes zero. "
        f"Fills darken at {SHADES[0]} and {SHADES[1]} margins.",
        "Pays? Whether the method beats every comparator by the margin, with its lead over the "
        "strongest. † Amended.",
    )
    for row, text in enumerate([*notes, *found.caveats]):
        canvas.text(_EDGE, y + 23 + 10 * row, text, size=7, c=FAINT)
