"""Two-dimensional arrays inside compiled code, whose rows are whole vectors."""

import numba
import numpy as np

from geoaft.kernels.cpu_jit import Array, inline, subroutine
from geoaft.kernels.cpu_simd import LANES, Vector, load, splat, store, transpose_square


@inline
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@numba.njit  # type: ignore[untyped-decorator]
def scratch(rows: int, columns: int) -> Array:
    """Zeros that start a cache line. In numba's own arrays, every vector may straddle two."""
    flat = np.zeros(rows * columns + LANES, np.float32)
    start = -np.intp(flat.ctypes.data // flat.itemsize) % LANES
    return flat[start : start + rows * columns].reshape(rows, columns)


@inline
def clear(tile: Array, rows: int, columns: int) -> None:
    for row in range(rows):
        for j in range(0, columns, LANES):
            store(tile, (row, j), splat(0))


@inline
def rescale(row: Array, factor: Vector) -> None:
    for j in range(0, len(row), LANES):
        store(row, (j,), load(row, (j,)) * factor)


@subroutine
def transpose(source: Array, target: Array, rows: int, columns: int) -> None:
    """Copy the corner source[:rows, :columns] to target[:columns, :rows]."""
    contiguous = source.strides[1] == target.strides[1] == source.itemsize
    whole_rows, whole_columns = rows - rows % LANES, (columns - columns % LANES) * contiguous
    for row in range(0, whole_rows, LANES):
        for column in range(0, whole_columns, LANES):
            transpose_square(source, (row, column), target, (column, row))
    for row in range(rows):
        for column in range(whole_columns if row < whole_rows else 0, columns):
            target[column, row] = source[row, column]
