"""The figures' font: DejaVu Sans, which ships with matplotlib, so layout is alike everywhere."""

from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset  # type: ignore[import-untyped]
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.textpath import text_to_path

from geoaft import files
from geoaft.hashing import sha256

WHOLE, _COMMON = "DejaVu Sans", "DejaVu Sans Common"
_CHARACTERS = [*range(0x20, 0x100), *map(ord, "†−–…→▲△▼▽∅")]


@cache
def families() -> list[str]:
    """The common characters as a small font, and then the whole one.

    Each PDF embeds a part of its fonts. Cutting that from the whole font takes longer than drawing.
    """
    identity = sha256([matplotlib.__version__, _CHARACTERS])
    path = Path(matplotlib.get_cachedir(), f"geoaft-{identity[:16]}.ttf")
    if not path.exists():
        options = subset.Options(layout_features=[], hinting=False, notdef_outline=True)
        options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
        source = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
        font, cutter = subset.load_font(source, options), subset.Subsetter(options)
        cutter.populate(unicodes=_CHARACTERS)
        cutter.subset(font)
        with files.replacing(path) as file:
            subset.save_font(font, file, options)
    fontManager.ttflist.append(FontEntry(str(path), name=_COMMON, weight=400, size="scalable"))
    return [_COMMON, WHOLE]


@cache
def advance(character: str) -> float:
    """A character's width at size 1."""
    font = FontProperties(family=[WHOLE], size=1)
    framed, frame = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return float(framed - frame)
