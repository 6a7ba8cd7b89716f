"""Numbers as people write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from geoaft.errors import InputError


def _grammar(decimal: str, thousands: str) -> Callable[[str], float]:
    apart = thousands + " '’\u00a0\u202f"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{apart}]\d{{3}})+)"
    fits = re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")
    to_python = str.maketrans(decimal + "−", ".-", apart)
    return lambda cell: float(cell.translate(to_python)) if fits.fullmatch(cell) else np.nan


_POINT, _COMMA = _grammar(".", ","), _grammar(",", ".")
FIX_TARGET = "correct it or, if the labels are classes, use a task that classifies"


def parse(
    cells: Sequence[str],
    place: Callable[[int], str],
    fix: Callable[[int], str],
    commas_likely: bool,
) -> NDArray[np.float64]:
    """One decimal mark must fit every cell.

    In an error, `place` names a cell, and `fix` says what to do if it holds no number.
    """
    with suppress(ValueError):  # the usual case, and several times faster
        if np.isfinite(usual := np.array(cells, np.float64)).all() and (
            not commas_likely or any("." in cell and np.isnan(_COMMA(cell)) for cell in cells)
        ):
            return usual
    points, commas = (np.array([read(cell) for cell in cells]) for read in (_POINT, _COMMA))
    no_point, no_comma = ~np.isfinite(points), ~np.isfinite(commas)
    if (neither := no_point & no_comma).any():
        n = int(neither.argmax())
        raise InputError(f"{place(n)}: {cells[n]!r:.60} is not a finite number; {fix(n)}")
    if no_point.any() and no_comma.any():
        m, n = int(no_point.argmax()), int(no_comma.argmax())
        raise InputError(
            f"{place(m)} has {cells[m]!r} and {place(n)} has {cells[n]!r}; use one decimal mark"
        )
    if no_point.any() or no_comma.any():
        return commas if no_point.any() else points
    if (differ := points != commas).any():
        n = int(differ.argmax())
        raise InputError(
            f"{place(n)}: {cells[n]!r} may mean {points[n]:g} or {commas[n]:g}; save the table "
            "with commas between cells, decimal points, and no thousands separators"
        )
    return points
