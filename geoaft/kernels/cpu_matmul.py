"""A small matrix product for use inside kernels, on tiles that are already in cache.

BLAS called from numba brings its own threads and packs each tile again, which costs more than
these products do.
"""

from typing import Any

from llvmlite.binding import get_host_cpu_features

from geoaft.kernels.cpu_jit import Array, inline, subroutine
from geoaft.kernels.cpu_simd import LANES, loader, store
from geoaft.kernels.cpu_tiles import clear

# Four rows of accumulators must fit in the registers.
_WIDEST = 4 * LANES if get_host_cpu_features().get("avx512f") else LANES


def _panel(width: int) -> Any:
    load = loader(width)

    @inline
    def panel(a: Array, b: Array, c: Array, rows: int, depth: int, j: int) -> None:
        for i0 in range(0, rows, 4):
            # Past the last row, the last row is computed again: it stores the same values.
            i1, i2, i3 = min(i0 + 1, rows - 1), min(i0 + 2, rows - 1), min(i0 + 3, rows - 1)
            c0, c1, c2, c3 = load(c, (i0, j)), load(c, (i1, j)), load(c, (i2, j)), load(c, (i3, j))
            for k in range(depth):
                row = load(b, (k, j))
                c0 += a[i0, k] * row
                c1 += a[i1, k] * row
                c2 += a[i2, k] * row
                c3 += a[i3, k] * row
            store(c, (i0, j), c0)
            store(c, (i1, j), c1)
            store(c, (i2, j), c2)
            store(c, (i3, j), c3)

    return panel


_wide, _double, _single = _panel(4 * LANES), _panel(2 * LANES), _panel(LANES)


@subroutine
def add_product(a: Array, b: Array, c: Array, rows: int, depth: int, columns: int) -> None:
    """c[:rows, :columns] += a[:rows, :depth] @ b[:depth, :columns], in whole vectors of columns."""
    j = 0
    while j < columns:
        room = min(columns - j, _WIDEST)
        if room >= 4 * LANES:
            _wide(a, b, c, rows, depth, j)
            j += 4 * LANES
        elif room >= 2 * LANES:
            _double(a, b, c, rows, depth, j)
            j += 2 * LANES
        else:
            _single(a, b, c, rows, depth, j)
            j += LANES


@inline
def set_product(a: Array, b: Array, c: Array, rows: int, depth: int, columns: int) -> None:
    """As `add_product`, with = for +=."""
    clear(c, rows, columns)
    add_product(a, b, c, rows, depth, columns)
