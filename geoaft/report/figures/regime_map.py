"""The regime maps as pictures: one study's, and the overview of all."""

from collections.abc import Iterator, Sequence
from textwrap import wrap

from geoaft.report import numbers
from geoaft.report.figures.canvas import FAINT, HEIGHT, INK, WIDTH, Canvas, width_of
from geoaft.report.overview import Setting
from geoaft.report.regime_map import NO_FILL, RegimeMap

_ROW, _LINE, _MOST_COLUMNS, _MOST_ROWS = 11, 9, 7, 44
_GAIN = "Gain: the lead of each study's mapped method over base, the model with no adapter."
_WINS = "Wins? Whether it beats every comparator by the margin, with its lead over the strongest."
_MARKS = "Leads are on test data; fractions are in points. * The interval excludes zero. † Amended."


def of_study(found: RegimeMap) -> Iterator[Canvas]:
    for columns in numbers.chunks(found.columns, _MOST_COLUMNS):
        for lines in numbers.chunks(found.lines, _MOST_ROWS):
            names = ["Wins?"] * found.study.is_mapped + columns
            left = 8 + min(100, max(width_of(line.title) for line in lines))
            step, notes = min(80, (WIDTH - left) / len(names)), [_WINS] * found.study.is_mapped
            canvas = Canvas(62 + _ROW * len(lines) + _LINE * len(notes))
            canvas.text(2, 6, found.heading, WIDTH - 4, 7.5)
            for number, name in enumerate(names):
                _heading(canvas, name, left + step * (number + 0.5), step - 2)
            for row, line in enumerate(lines):
                y = 34 + _ROW * row
                canvas.text(2, y + _ROW / 2, line.title, left - 6)
                tiles = [line.overall] * found.study.is_mapped + [*map(line.tiles.get, columns)]
                for number, tile in enumerate(tiles):
                    if tile and tile.registered:
                        _tile(canvas, tile.text, tile.fill, left + step * number, y, step)
            x, y = 2.0, 38 + _ROW * len(lines)
            for label, fill in found.legend().items():
                _tile(canvas, label, fill, x, y, width := width_of(label) + 5)
                x += width + 1
            _notes(canvas, [*notes, _MARKS], y + _ROW)
            yield canvas


def overview(shown: dict[str, list[Setting]]) -> Iterator[Canvas]:
    entries: list[str | Setting] = []
    for name, group in shown.items():
        entries += [name, *group]
    pages = -(-len(entries) // ((HEIGHT - 53) // _ROW - 1))
    for part in numbers.chunks(entries, -(-len(entries) // pages)):
        if isinstance(part[0], Setting):
            part.insert(0, part[0].study.name)
        canvas = Canvas(53 + _ROW * len(part))
        for x, title in ((172, "Gain"), (226, "Wins?")):
            canvas.text(x, 14, title, ha="center")
        for x, title in ((257, "Strongest comparator"), (342, "Could be the best")):
            canvas.text(x, 14, title)
        for row, entry in enumerate(part):
            y = 20 + _ROW * row
            if isinstance(entry, str):
                canvas.line((2, WIDTH - 2), (y + 0.5,) * 2, color=INK, linewidth=0.4)
                canvas.text(2, y + _ROW / 2 + 0.5, entry, 300, 7.5)
            else:
                _setting(canvas, entry, y)
        _notes(canvas, [_GAIN, _WINS, _MARKS], 22 + _ROW * len(part))
        yield canvas


def _setting(canvas: Canvas, setting: Setting, y: float) -> None:
    middle, tile = y + _ROW / 2, setting.overall
    canvas.text(8, middle, setting.title, 138)
    if setting.gain:
        _tile(canvas, setting.gain.text, NO_FILL, 149, y, 46)
    if tile:
        _tile(canvas, tile.text, tile.fill, 197, y, 58)
        canvas.text(257, middle, tile.row.comparator, 82, c=FAINT)
    best = setting.study.best(setting.regime)
    texts = [numbers.listing(best, 3), *(f"{name} and {len(best) - 1} more" for name in best[:1])]
    canvas.text(342, middle, texts[len(best) > 1 and width_of(texts[0]) > 124], 124)


def _heading(canvas: Canvas, name: str, centre: float, room: float) -> None:
    lines = [name]
    if width_of(name) > room:
        lines = wrap(name.replace("_", "_ "), len(name) // 2 + 3, break_long_words=False)
        lines = [lines[0].replace(" ", ""), "".join(lines[1:]).replace(" ", "")]
    for row, text in enumerate(reversed(list(filter(None, lines)))):
        canvas.text(centre, 28 - _LINE * row, text, room, ha="center")


def _tile(canvas: Canvas, text: str, fill: str, x: float, y: float, width: float) -> None:
    canvas.box(x + 0.5, y + 0.5, width - 1, _ROW - 1, fill)
    canvas.text(x + width / 2, y + _ROW / 2, text, ha="center")


def _notes(canvas: Canvas, notes: Sequence[str], y: float) -> None:
    for row, text in enumerate(notes):
        canvas.text(2, y + 7 + _LINE * row, text, c=FAINT)
