"""The Lp distances of a tile of pairs, and their gradients, in Triton.

With x = δ / unit, where unit is max|δ| rounded down to a power of two, S = Σ |x|^p lies in
[1, m · 2^p] and so never overflows or underflows:

    d      = unit · S^(1/p)
    ∂d/∂δ  = x · |x|^(p−2) · S^(1/p − 1)
    ∂d/∂p  = (d/p) · (Σ |x|^p ln|x| / S − ln S / p)

The special-function unit sets the speed. A pair costs it 2m + 2 operations, gradients included;
one at p = 2, and none at p = 1.
"""

# `triton.jit` is untyped, and Triton grows tuples from () where Python would use lists.
# mypy: disable-error-code="untyped-decorator, assignment"

import math

import triton
import triton.language as tl

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_LN2 = tl.constexpr(math.log(2))
_TINY, _HUGE = tl.constexpr(2.0**-126), tl.constexpr(2.0**126)
_EXPONENT_BITS, _TWICE_THE_BITS_OF_ONE = tl.constexpr(0x7F800000), tl.constexpr(0x7F000000)


@triton.jit
def with_norm(
    sweep: tl.constexpr, arguments: tl.tuple, p: tl.tensor, learn_p: tl.constexpr
) -> None:
    """Call sweep(*arguments, p, norm) with the cheapest `norm` that is right for p.

    The choice is made on the device, so the host never waits to read p. It is made outside the
    sweep's loop, where it holds no registers.
    """
    if learn_p:
        sweep(*arguments, p, _any_norm)
    elif p == 1:
        sweep(*arguments, p, _one_norm)
    elif p == 2:
        sweep(*arguments, p, _two_norm)
    else:
        sweep(*arguments, p, _any_norm)


@triton.jit
def distance(
    u: tl.tuple, v: tl.tuple, p: tl.tensor, norm: tl.constexpr, like: tl.tensor
) -> tl.tuple:
    """(d, factor, slopes, ∂d/∂p) between m coordinates u (rows, 1) and v (1, columns).

    ∂d/∂u_r is factor · slopes[r]. The compiler drops whatever the caller does not use.
    `like` is the tile of dot products that the results will meet; its values are not read.
    """
    deltas = ()
    for r in tl.static_range(len(u)):
        deltas += (_laid_out(u[r] - v[r], like),)
    return norm(deltas, p)


@triton.jit
def _one_norm(deltas: tl.tuple, p: tl.tensor) -> tl.tuple:
    gap, slopes = tl.zeros_like(deltas[0]), ()
    for r in tl.static_range(len(deltas)):
        gap += tl.abs(deltas[r])
        slopes += ((deltas[r] > 0).to(tl.float32) - (deltas[r] < 0).to(tl.float32),)
    return gap, tl.full(gap.shape, 1, tl.float32), slopes, tl.zeros_like(gap)


@triton.jit
def _two_norm(deltas: tl.tuple, p: tl.tensor) -> tl.tuple:
    unit, x = _scaled(deltas)
    powers = tl.zeros_like(unit)
    for r in tl.static_range(len(x)):
        powers += x[r] * x[r]
    factor = tl.rsqrt(tl.maximum(powers, 1.0))
    return unit * (powers * factor), factor, x, tl.zeros_like(unit)


@triton.jit
def _any_norm(deltas: tl.tuple, p: tl.tensor) -> tl.tuple:
    unit, x = _scaled(deltas)
    powers, logs, slopes = tl.zeros_like(unit), tl.zeros_like(unit), ()
    for r in tl.static_range(len(x)):
        log = _log2(tl.abs(x[r]) + _TINY)  # finite at x = 0, where the slope is then exactly 0
        slope = x[r] * tl.exp2((p - 2) * log)
        powers += slope * x[r]
        logs += slope * x[r] * log
        slopes += (slope,)
    root = 1 / p
    log_powers = _log2(tl.maximum(powers, 0.5))  # S is below 1 only where the points coincide
    factor = tl.exp2((root - 1) * log_powers)
    by_p = unit * (factor * (root * _LN2) * (logs - powers * log_powers * root))
    return unit * (powers * factor), factor, slopes, by_p


@triton.jit
def _scaled(deltas: tl.tuple) -> tuple[tl.tensor, tl.tuple]:
    """(unit, x). A power of two is inverted by an integer subtraction, with no reciprocal."""
    peak = tl.full(deltas[0].shape, _TINY, tl.float32)
    for r in tl.static_range(len(deltas)):
        peak = tl.maximum(peak, tl.abs(deltas[r]))
    bits = tl.minimum(peak, _HUGE).to(tl.int32, bitcast=True) & _EXPONENT_BITS
    inverse = (-bits + _TWICE_THE_BITS_OF_ONE).to(tl.float32, bitcast=True)
    x = ()
    for r in tl.static_range(len(deltas)):
        x += (deltas[r] * inverse,)
    return bits.to(tl.float32, bitcast=True), x


@triton.jit
def _laid_out(x: tl.tensor, like: tl.tensor) -> tl.tensor:
    """x, spread over threads as `like` is. The move itself assembles to nothing.

    Triton otherwise gives the distances a layout of their own, and sends each slope through
    shared memory to meet the tensor cores' results.
    """
    if not _INTERPRETED:
        x = tl.inline_asm_elementwise(
            "mov.b32 $0, $1;", "=f,f,f", [x, like], tl.float32, is_pure=True, pack=1
        )
    return x


@triton.jit
def _log2(x: tl.tensor) -> tl.tensor:
    """One instruction on a GPU, where `tl.log2` is a polynomial. (`tl.exp2` already is one.)"""
    if _INTERPRETED:
        log = tl.log2(x)
    else:
        log = tl.inline_asm_elementwise(
            "lg2.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, is_pure=True, pack=1
        )
    return log
