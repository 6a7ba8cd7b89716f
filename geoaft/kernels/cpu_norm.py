"""The Lp distance from one query to a vector of keys, and its gradients. Every CPU kernel uses it.

With x = |δ| / max|δ| and S = Σ x^p, which lies in [1, m] and so never overflows or underflows:

    d      = max|δ| · S^(1/p)
    ∂d/∂δ  = sign(δ) · x^(p−1) · S^(1/p − 1)
    ∂d/∂p  = (d/p) · (Σ x^p ln x / S − ln S / p)
"""

import math

import numpy as np

from geoaft.kernels.cpu_jit import Array, inline, subroutine
from geoaft.kernels.cpu_simd import (
    LANES,
    Vector,
    absolute,
    exp2,
    if_less,
    load,
    log2,
    maximum,
    splat,
    sqrt,
    store,
    total,
    transpose_square,
)

_ONE, _LN2 = np.float32(1), np.float32(math.log(2))
_TINY = float(np.finfo(np.float32).tiny)


@inline
def distance(u: Array, v: Array, j: int, p: float, learn_p: bool, slopes: Array) -> Vector:
    """(d, factor, ∂d/∂p) from the query u (m,) to the keys v (m, keys) from j on.

    ∂d/∂δ_r is factor · slopes[r]. Callers that need no gradient pass None for `slopes`.
    """
    zero = splat(0)
    peak = zero
    for r in range(len(u)):
        peak = maximum(absolute(u[r] - load(v, (r, j))), peak)
    inverse = 1 / maximum(peak, _TINY)
    simple = not learn_p and (p == 1 or p == 2)
    powers, logs = zero, zero
    for r in range(len(u)):
        delta = u[r] - load(v, (r, j))
        x = absolute(delta) * inverse
        if simple:
            log, slope = zero, splat(1) if p == 1 else x
        else:
            log = log2(x)
            slope = exp2((p - _ONE) * log)
        power = slope * x
        powers += power
        if slopes is not None:
            logs += power * log
            store(slopes, (r, 0), if_less(delta, 0, 0 - slope, if_less(0, delta, slope, 0)))
    powers = maximum(powers, 0.5)  # below 1 only where the points coincide, and then peak is 0
    if simple:
        factor = splat(1) if p == 1 else 1 / sqrt(powers)
        return peak * powers * factor, factor, zero
    log_powers = log2(powers)
    factor = exp2((_ONE / p - _ONE) * log_powers)
    by_p = peak * factor * (_LN2 / p) * (logs - powers * log_powers * (_ONE / p))
    return peak * powers * factor, factor, by_p


@inline
def spread(grad: Vector, slopes: Array, j: int, row_grad: Array, v_grad: Array) -> None:
    """Add grad · slopes to the query's running gradient (m, LANES), and take it from the keys'."""
    for r in range(len(slopes)):
        part = grad * load(slopes, (r, 0))
        store(row_grad, (r, 0), load(row_grad, (r, 0)) + part)
        store(v_grad, (r, j), load(v_grad, (r, j)) - part)


@inline
def finish_row(row_grad: Array, u_grad: Array) -> None:
    """Add a query's running gradient to u_grad (m,), and clear it for the next query."""
    for r in range(len(row_grad)):
        u_grad[r] += total(load(row_grad, (r, 0)))
        store(row_grad, (r, 0), splat(0))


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


@inline
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES
