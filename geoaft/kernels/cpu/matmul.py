"""Products and transposes of tiles that are already in cache.

BLAS would bring its own threads and pack each tile again, which costs more than these products do.
Strides count bytes, and rows are whole vectors.
"""

from functools import cache, partial
from typing import Any

from geoaft.kernels.context import LANES
from geoaft.kernels.cpu.machine_code import FLOAT, FLOAT_BYTES, INDEX, VECTOR, Function

# A panel's sums must fit in the registers: 12 of AVX2's 16, or 24 of AVX-512's 32.
_HEIGHTS, _WIDTHS = (6, 4, 2, 1), (4, 2, 1) if LANES == 16 else (2, 1)
_VECTOR_BYTES = LANES * FLOAT_BYTES


@cache
def product() -> int:
    """The address of c = factor · a @ b, or with `adds` c +=, for a of (rows, depth).

    Its arguments are c, c_row, adds, a, a_row, a_column, b, b_row, rows, depth, columns and factor.
    """
    f = Function(*[INDEX] * 11, FLOAT)
    c, c_row, adds, a, a_row, a_column, b, b_row, rows, depth, columns, factor = f.arguments
    builder = f.builder

    def panel(height: int, width: int, j: Any, i: Any) -> None:
        a_rows = [f.moved(f.moved(a, i, a_row), n, a_row) for n in range(height)]

        def step(k: Any, *sums: Any) -> list[Any]:
            b_start = f.moved(f.moved(b, j, FLOAT_BYTES), k, b_row)
            vectors = [f.load(f.moved(b_start, n, _VECTOR_BYTES)) for n in range(width)]
            scalars = (f.splat(f.load(f.moved(row, k, a_column), FLOAT)) for row in a_rows)
            pairs = ((scalar, vector) for scalar in scalars for vector in vectors)
            return [f.builtin("fmuladd", *pair, x) for pair, x in zip(pairs, sums, strict=True)]

        sums = f.loop(INDEX(0), depth, 1, step, [VECTOR(0.0)] * (height * width))
        corner, times = f.moved(f.moved(c, i, c_row), j, FLOAT_BYTES), f.splat(factor)
        targets = [
            f.moved(f.moved(corner, n // width, c_row), n % width, _VECTOR_BYTES)
            for n in range(len(sums))
        ]
        with builder.if_else(builder.icmp_signed("!=", adds, INDEX(0))) as (adding, setting):
            with adding:
                for target, x in zip(targets, sums, strict=True):
                    f.store(target, f.builtin("fmuladd", x, times, f.load(target)))
            with setting:
                for target, x in zip(targets, sums, strict=True):
                    f.store(target, builder.fmul(x, times))

    def strip(width: int, j: Any) -> None:
        # Panels of 4 and 4 rows are faster than those of 6 and 2, whose sums wait for each other.
        leaves_two = builder.icmp_signed("==", builder.srem(rows, INDEX(6)), INDEX(2))
        start, limit = INDEX(0), builder.select(leaves_two, builder.sub(rows, INDEX(3)), rows)
        for height in _HEIGHTS:
            stop = _last_whole(f, start, limit if height == 6 else rows, height)
            f.loop(start, stop, height, partial(panel, height, width, j))
            start = stop

    start = INDEX(0)
    for width in _WIDTHS:
        stop = _last_whole(f, start, columns, width * LANES)
        f.loop(start, stop, width * LANES, partial(strip, width))
        start = stop
    return f.compile()


def _last_whole(f: Function, start: Any, limit: Any, step: int) -> Any:
    """Where whole steps from `start` end."""
    return f.moved(start, f.builder.sdiv(f.builder.sub(limit, start), INDEX(step)), step)


@cache
def transpose() -> int:
    """The address of target[:columns, :room] = source[:rows, :columns]ᵀ, and zeros after that.

    Its arguments are target, target_row, source, source_row, rows, columns, room.
    """
    f = Function(*[INDEX] * 7)
    target, target_row, source, source_row, rows, columns, room = f.arguments
    builder = f.builder

    def read(is_whole: bool, row: Any, j: Any) -> Any:
        column = f.moved(source, j, FLOAT_BYTES)
        if is_whole:
            return f.load(f.moved(column, row, source_row))
        exists = builder.icmp_signed("<", row, rows)
        vector = f.load(f.moved(column, builder.select(exists, row, INDEX(0)), source_row))
        return builder.select(exists, vector, VECTOR(0.0))

    def square(is_whole: bool, i: Any, j: Any) -> None:
        vectors = [read(is_whole, f.moved(i, n, 1), j) for n in range(LANES)]
        corner = f.moved(f.moved(target, j, target_row), i, FLOAT_BYTES)
        for n, vector in enumerate(_transposed(f, vectors)):
            f.store(f.moved(corner, n, target_row), vector)

    def band(is_whole: bool, i: Any) -> None:
        f.loop(INDEX(0), columns, LANES, partial(square, is_whole, i))

    whole = _last_whole(f, INDEX(0), rows, LANES)
    f.loop(INDEX(0), whole, LANES, partial(band, True))
    f.loop(whole, room, LANES, partial(band, False))
    return f.compile()


def _transposed(f: Function, vectors: list[Any]) -> list[Any]:
    """Swap the off-diagonal blocks of each size in turn."""
    size = LANES
    while size := size // 2:
        upper = [n + LANES - size if n & size else n for n in range(LANES)]
        lower = [n + LANES if n & size else n + size for n in range(LANES)]
        vectors = [
            f.shuffle(vectors[n & ~size], vectors[n | size], lower if n & size else upper)
            for n in range(LANES)
        ]
    return vectors
