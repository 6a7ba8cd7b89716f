"""The Lp distance between queries and keys, and its gradients. Every CPU kernel uses it.

With x = |δ| / max|δ| and S = Σ x^p, which lies in [1, m] and so never overflows or underflows:

    d      = max|δ| · S^(1/p)
    ∂d/∂δ  = sign(δ) · x^(p−1) · S^(1/p − 1)
    ∂d/∂p  = (d/p) · (Σ x^p ln x / S − ln S / p)
"""

import math

import numba
import numpy as np

from geoaft.kernels.cpu_jit import Array, inline
from geoaft.kernels.cpu_simd import (
    LANES,
    Vector,
    absolute,
    copysign,
    exp2,
    if_less,
    load,
    log2,
    maximum,
    splat,
    sqrt,
    store,
    total,
)
from geoaft.kernels.cpu_tiles import scratch

_ONE, _LN2 = np.float32(1), np.float32(math.log(2))
_TINY = float(np.finfo(np.float32).tiny)
VALUES, SLOPES, ALL = range(3)
"""How much `distances` computes."""
GAP, FACTOR, BY_P, UPSTREAM, _INVERSE, _SCALED, _LOG, _SLOPES = range(8)
"""The rows of a workspace, which has a column for each pair. The last m rows are the slopes."""


@numba.njit  # type: ignore[untyped-decorator]
def workspace(m: int, keys: int) -> Array:
    return scratch(_SLOPES + m, keys)


@inline
def differences(
    u: Array, v: Array, start: int, stop: int, shift: int, p: float, mode: int, work: Array
) -> None:
    """Put δ for the query u (m,) and each column j of v (m, keys) in column j + shift of `work`."""
    for j in range(start, stop, LANES):
        if _is_plain(p, mode):
            _plain_distance(u, v, j, j + shift, p, mode, work)
            continue
        peak = splat(0)
        for r in range(len(u)):
            delta = u[r] - load(v, (r, j))
            peak = maximum(peak, absolute(delta))
            store(work, (_SLOPES + r, j + shift), delta)
        store(work, (GAP, j + shift), peak)
        store(work, (_INVERSE, j + shift), 1 / maximum(peak, _TINY))
        store(work, (FACTOR, j + shift), splat(0))  # S, for now
        store(work, (BY_P, j + shift), splat(0))  # Σ x^p log₂ x, for now


@inline
def distances(start: int, stop: int, p: float, mode: int, work: Array) -> None:
    """Turn the differences in these columns into distances, in whole vectors.

    GAP gets d. From mode SLOPES on, ∂d/∂δ_r is FACTOR times slope r. Mode ALL adds BY_P, ∂d/∂p.
    Each loop is short, since a processor overlaps only the turns that fit in its scheduler.
    """
    if _is_plain(p, mode):
        return
    for r in range(len(work) - _SLOPES):
        for j in range(start, stop, LANES):
            scaled = load(work, (_SLOPES + r, j)) * load(work, (_INVERSE, j))
            store(work, (_SCALED, j), scaled)
            store(work, (_LOG, j), log2(absolute(scaled)))
        for j in range(start, stop, LANES):
            scaled, log = load(work, (_SCALED, j)), load(work, (_LOG, j))
            slope = exp2((p - _ONE) * log)
            power = slope * absolute(scaled)
            store(work, (FACTOR, j), load(work, (FACTOR, j)) + power)
            if mode != VALUES:
                store(work, (BY_P, j), load(work, (BY_P, j)) + power * log)
                store(work, (_SLOPES + r, j), _signed(slope, scaled))
    for j in range(start, stop, LANES):
        # S is below 1 only where the points coincide, and there the peak is 0.
        powers = maximum(load(work, (FACTOR, j)), 0.5)
        store(work, (_SCALED, j), powers)
        store(work, (_LOG, j), log2(powers))
    for j in range(start, stop, LANES):
        powers, log = load(work, (_SCALED, j)), load(work, (_LOG, j))
        factor = exp2((_ONE / p - _ONE) * log)
        size = load(work, (GAP, j)) * factor
        store(work, (GAP, j), size * powers)
        if mode != VALUES:
            store(work, (FACTOR, j), factor)
            entropy = load(work, (BY_P, j)) - powers * log * (_ONE / p)
            store(work, (BY_P, j), size * (_LN2 / p) * entropy)


@inline
def _is_plain(p: float, mode: int) -> bool:
    """Whether no logarithm is needed. Then `differences` does all the work."""
    return mode != ALL and (p == 1 or p == 2)


@inline
def _plain_distance(u: Array, v: Array, j: int, to: int, p: float, mode: int, work: Array) -> None:
    peak = splat(1 if p == 1 else _TINY)  # only squares can leave float32's range
    for r in range(0 if p == 1 else len(u)):
        peak = maximum(peak, absolute(u[r] - load(v, (r, j))))
    powers, inverse = splat(0), 1 / peak
    for r in range(len(u)):
        scaled = (u[r] - load(v, (r, j))) * inverse
        powers += absolute(scaled) if p == 1 else scaled * scaled
        if mode != VALUES:
            store(work, (_SLOPES + r, to), _signed(splat(1), scaled) if p == 1 else scaled)
    norm = powers if p == 1 else sqrt(powers)
    store(work, (GAP, to), peak * norm)
    if mode != VALUES:
        store(work, (FACTOR, to), splat(1) if p == 1 else if_less(0, norm, 1 / norm, 0))


@inline
def _signed(size: Vector, like: Vector) -> Vector:
    """sign(like) · size, which is 0 where `like` is."""
    return if_less(0, absolute(like), copysign(size, like), 0)


@inline
def spread(work: Array, start: int, stop: int, shift: int, u_grad: Array, v_grad: Array) -> Vector:
    """Pass UPSTREAM, the gradient of each d, to u (m,) and v (m, keys). Return p's, in lanes."""
    p_grad = splat(0)
    for j in range(start + shift, stop + shift, LANES):
        upstream = load(work, (UPSTREAM, j))
        p_grad += upstream * load(work, (BY_P, j))
        store(work, (_SCALED, j), upstream * load(work, (FACTOR, j)))
    for r in range(len(u_grad)):
        parts = splat(0)
        for j in range(start, stop, LANES):
            part = load(work, (_SCALED, j + shift)) * load(work, (_SLOPES + r, j + shift))
            parts += part
            store(v_grad, (r, j), load(v_grad, (r, j)) - part)
        u_grad[r] += total(parts)
    return p_grad
