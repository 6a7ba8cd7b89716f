"""Attention's part of the sweep.

The forward pass keeps a running softmax. The backward pass recomputes each tile from the queries'
peaks and sums, and redraws its dropout from the seed.
"""

from typing import NamedTuple

import numpy as np

from geoaft.kernels.cpu import workspace as w
from geoaft.kernels.cpu.jit import compiled, floats, random_key, run, words
from geoaft.kernels.cpu.machine_code import FLOAT_BYTES
from geoaft.kernels.cpu.plan import ADD, ONE, ROW, SET, Plan, at, copy, multiply, padded
from geoaft.kernels.cpu.spans import add_bias_and_gaps

_LOWEST = np.finfo(np.float32).min  # finite, so that a row with no key has no inf − inf


class Tile(NamedTuple):
    i: int
    """Its first query."""
    j: int
    rows: int
    keys: int
    width: int
    """The keys, and padding up to whole steps."""
    queries_work: int
    """This and the rest are addresses in the workspace, at the tile's first column."""
    keys_work: int
    work: int
    k_columns: int
    value_columns: int


@compiled
def start_queries(plan: Plan, head: tuple[int, int], first: int, count: int, block: int) -> None:
    x, numbered = plan.attention, (head[0] * plan.heads + head[1]) * plan.queries + first
    saved_peaks, saved_sums = floats(at(x.softmax, head, 0)), floats(at(x.softmax, head, 1))
    for n in range(count):
        words(block + w.RANDOM_KEY * ROW)[n] = random_key(x.seed, numbered + n)
        out, peak, total = floats(at(plan.out, head, first + n)), _LOWEST, np.float32(0)
        if plan.is_backward:
            grad, mean = floats(at(plan.out_grad, head, first + n)), np.float32(0)
            for j in range(x.width):
                mean += out[j] * grad[j]
            floats(block + w.MEAN * ROW)[n] = mean
            peak, total = saved_peaks[first + n], saved_sums[first + n]
        else:
            for j in range(x.width):
                out[j] = 0
        floats(block + w.PEAK * ROW)[n], floats(block + w.SUM * ROW)[n] = peak, total


@compiled
def normalise(plan: Plan, head: tuple[int, int], first: int, count: int, block: int) -> None:
    """Divide the outputs by their sums. Save the peaks, and the sums' inverses."""
    sums, softmax = floats(block + w.SUM * ROW), plan.attention.softmax
    for n in range(count):
        sums[n] = ONE / sums[n] if sums[n] != 0 else np.float32(0)  # no valid key gives zeros
        _rescale(at(plan.out, head, first + n), plan.attention.width, sums[n])
    copy(at(softmax, head, 0) + first * FLOAT_BYTES, block + w.PEAK * ROW, count)
    copy(at(softmax, head, 1) + first * FLOAT_BYTES, block + w.SUM * ROW, count)


@compiled
def _rescale(address: int, count: int, factor: float) -> None:
    numbers = floats(address)
    for j in range(count):
        numbers[j] *= factor


@compiled
def attend(plan: Plan, head: tuple[int, int], t: Tile) -> None:
    x, scores = plan.attention, t.work + w.SCORES * ROW
    q, sizes = (at(x.q, head, t.i), x.q.row, FLOAT_BYTES), (t.rows, x.d, t.width)
    multiply(plan, (scores, ROW), SET, q, (t.k_columns, ROW), sizes, x.scale)
    add_bias_and_gaps(plan, head, t.i, t.j, (t.rows, t.keys), t.queries_work, t.work)
    if plan.is_backward:
        _backward(plan, head, t)
    else:
        _forward(plan, head, t)


@compiled
def _forward(plan: Plan, head: tuple[int, int], t: Tile) -> None:
    # Whole turns, so that the first loop hides every row past the tile that the second one reads.
    x, rows = plan.attention, padded(t.rows, plan.code.height)
    pairs = (rows, t.width, t.queries_work, t.keys_work, t.work)
    peaks, sums = floats(t.queries_work + w.PEAK * ROW), floats(t.queries_work + w.SUM * ROW)
    old, out = floats(t.work + w.OLD_PEAK * ROW), at(plan.out, head, t.i)
    for row in range(t.rows):
        old[row] = peaks[row]
    run(plan.code.pairs, pairs)
    for row in range(t.rows):
        if sums[row] != 0 and old[row] != peaks[row]:
            shrink = np.exp(old[row] - peaks[row])
            sums[row] *= shrink
            _rescale(out + row * plan.out.row, x.width, shrink)
    run(plan.code.exponentiate, pairs)
    weights, values = (
        (t.work + w.SCORES * ROW, ROW, FLOAT_BYTES),
        (at(x.values, head, t.j), x.values.row),
    )
    multiply(plan, (out, plan.out.row), ADD, weights, values, (t.rows, t.keys, x.width), ONE)


@compiled
def _backward(plan: Plan, head: tuple[int, int], t: Tile) -> None:
    x, weights, grads = plan.attention, t.work + w.SCORES * ROW, t.work + w.GRADIENTS * ROW
    upstream, sizes = (at(plan.out_grad, head, t.i), plan.out_grad.row), (t.rows, x.width, t.width)
    multiply(plan, (grads, ROW), SET, (*upstream, FLOAT_BYTES), (t.value_columns, ROW), sizes, ONE)
    run(plan.code.pairs, (t.rows, t.width, t.queries_work, t.keys_work, t.work))
    if x.q_grad.address:
        target, k = (at(x.q_grad, head, t.i), x.q_grad.row), (at(x.k, head, t.j), x.k.row)
        multiply(plan, target, ADD, (grads, ROW, FLOAT_BYTES), k, (t.rows, t.keys, x.d), x.scale)
    if x.k_grad.address:
        target, q = (at(x.k_grad, head, t.j), x.k_grad.row), (at(x.q, head, t.i), x.q.row)
        multiply(plan, target, ADD, (grads, FLOAT_BYTES, ROW), q, (t.keys, t.rows, x.d), x.scale)
    if x.values_grad.address:
        target = (at(x.values_grad, head, t.j), x.values_grad.row)
        sizes = (t.keys, t.rows, x.width)
        multiply(plan, target, ADD, (weights, FLOAT_BYTES, ROW), upstream, sizes, ONE)
