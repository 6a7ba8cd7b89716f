"""softmax(scale · q·k + bias − weight · ‖u − v‖_p) · values on the CPU, in memory linear in tokens.

Each head is walked in tiles of queries × keys. The forward pass keeps a running softmax. The
backward pass recomputes each tile from the rows' peaks and sums, and redraws its dropout from the
seed. Peaks and sums stay apart: added as logarithms, a huge bias would round the sum away.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.context import Context, Tokens, token_major
from geoaft.kernels.cpu_jit import Array, Kernel, inline, rows_contiguous
from geoaft.kernels.cpu_matmul import add_product
from geoaft.kernels.cpu_norm import (
    ALL,
    GAP,
    SLOPES,
    UPSTREAM,
    VALUES,
    differences,
    distances,
    padded,
    spread,
    transpose,
    workspace,
)
from geoaft.kernels.cpu_simd import (
    LANES,
    Vector,
    any_positive,
    exp2,
    if_less,
    lane_numbers,
    largest,
    load,
    load_first,
    maximum,
    splat,
    store,
    total,
    uniform,
)

_QUERIES, _KEYS = 32, 256  # one tile
_ONE, _LOG2_E = np.float32(1), np.float32(math.log2(math.e))


class _Rules(NamedTuple):
    """A `Context` for compiled code, where an absent mask or bias is an empty array."""

    mask: Array
    bias: Array
    scale: Any
    is_causal: bool
    dropout: Any
    seed: int


def lp_attention(
    q: Tensor,
    k: Tensor,
    values: Tensor,
    u: Tensor,
    v: Tensor,
    p: Tensor,
    weight: Tensor,
    context: Context,
) -> Tensor:
    """Tokens are (batch, heads, tokens, ·), p and weight (heads,). The bias gets no gradient."""
    shape = (*q.shape[:3], k.shape[2])
    rules = _Rules(
        _per_pair(context.mask, shape, torch.bool),
        _per_pair(context.bias, shape, torch.float32),
        np.float32(context.scale),
        bool(context.is_causal),
        np.float32(context.dropout),
        int(torch.randint(2**31, ())) if context.dropout else 0,
    )
    wide = (_whole_vectors(tensor.float()) for tensor in (q, k, values))
    out: Tensor = _Attention.apply(rules, *wide, u, v, p, weight)  # type: ignore[no-untyped-call]
    return (out if out.shape[-1] == values.shape[-1] else out[..., : values.shape[-1]]).to(q.dtype)


def _per_pair(tensor: Tensor | None, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    if tensor is None:
        return torch.empty(0, 0, 0, 0, dtype=dtype)
    return rows_contiguous(tensor.to(dtype).expand(-1, -1, -1, shape[-1])).expand(shape)


def _whole_vectors(tensor: Tensor) -> Tensor:
    missing = -tensor.shape[-1] % LANES
    return rows_contiguous(torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rules: _Rules, *tensors: Tensor) -> Tensor:
        x = Tokens(*tensors)
        out, softmax = (
            token_major(x.q, x.values.shape[-1]),
            x.q.new_empty(2, *x.q.shape[:3]),
        )
        ctx.rules, ctx.pairs = rules, x.q.shape[:3].numel() * x.k.shape[2]
        _forward(ctx.pairs, x, rules, out, softmax)
        ctx.save_for_backward(out, softmax, *tensors)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        out, softmax, *tensors = ctx.saved_tensors
        x, wanted = Tokens(*tensors), Tokens(*ctx.needs_input_grad[1:])
        # An empty array tells the kernel to skip that product, as a frozen layer can.
        grads = [torch.empty_like(x[n] if wanted[n] else x[n][:0]) for n in range(3)]
        per_head = x.p.new_zeros(2, *x.q.shape[:2])
        grads += [torch.zeros_like(x.u), torch.empty_like(x.v)]
        grad = Tokens(*grads, *per_head)
        _backward(ctx.pairs, x, ctx.rules, wanted.p, out, softmax, rows_contiguous(out_grad), grad)
        grads += per_head.sum(1)
        return None, *(g if want else None for g, want in zip(grads, wanted, strict=True))


@inline
def _visible(rules: _Rules, b: int, h: int, i: int, j: int, keys: int) -> Vector:
    """1 in the lanes of the keys from j on that query i may attend to, and 0 in the others."""
    count = (min(keys, i + 1) if rules.is_causal else keys) - j
    if len(rules.mask):
        return load_first(rules.mask, (b, h, i, j), count)
    return if_less(lane_numbers(), count, 1, 0)


@inline
def _span(
    rules: _Rules, b: int, h: int, i: int, j0: int, used: int, keys: int, one: Array, other: Array
) -> tuple[int, int]:
    """The columns of a tile's row between its padding. Outside them, two rows are cleared."""
    start, stop = 0, padded(used)
    while stop > start and not any_positive(_visible(rules, b, h, i, j0 + stop - LANES, keys)):
        stop -= LANES
        store(one, (stop,), splat(0))
        store(other, (stop,), splat(0))
    while start < stop and not any_positive(_visible(rules, b, h, i, j0 + start, keys)):
        store(one, (start,), splat(0))
        store(other, (start,), splat(0))
        start += LANES
    return start, stop


@inline
def _score(
    rules: _Rules, b: int, h: int, i: int, j: int, keys: int, dot: Vector, term: Vector
) -> Vector:
    score = dot * rules.scale - term
    if len(rules.bias):
        score += load_first(rules.bias, (b, h, i, j), keys - j)
    return if_less(0, _visible(rules, b, h, i, j, keys), score, -np.inf)


@inline
def _exp(x: Vector) -> Vector:
    return exp2(x * _LOG2_E)


@inline
def _kept(rules: _Rules, row: int, j: int) -> Vector:
    """Dropout's factor for a row's keys from j on. `row` numbers the queries of all heads."""
    if not rules.dropout:
        return splat(1)
    key = (rules.seed + row) * 0x2545F4914F6CDD1D >> 32
    return if_less(uniform(key, j), rules.dropout, 0, _ONE / (_ONE - rules.dropout))


@inline
def _clear(tile: Array, rows: int, columns: int) -> None:
    for row in range(rows):
        for j in range(0, columns, LANES):
            store(tile, (row, j), splat(0))


@inline
def _rescale(row: Array, factor: Vector) -> None:
    for j in range(0, len(row), LANES):
        store(row, (j,), load(row, (j,)) * factor)


@Kernel
def _forward(
    worker: int, workers: int, x: Tokens, rules: _Rules, out: Array, softmax: Array
) -> None:
    batch, heads, queries, d = x.q.shape
    keys, m, width = x.k.shape[2], x.u.shape[3], out.shape[3]
    span = min(padded(keys), _KEYS) + LANES  # the odd vector keeps rows off one set of the cache
    k_columns, v_columns = np.zeros((d, span), np.float32), np.zeros((m, span), np.float32)
    tile, work = np.empty((_QUERIES, span), np.float32), workspace(m, span)
    for job in range(worker, batch * heads, workers):
        b, h = divmod(job, heads)
        p, weight = x.p[h], x.weight[h]
        peaks, sums = softmax[0, b, h], softmax[1, b, h]  # sums end as their inverses
        _clear(out[b, h], queries, width)
        peaks[:], sums[:] = np.finfo(np.float32).min, 0
        for j0 in range(0, min(keys, queries) if rules.is_causal else keys, _KEYS):
            count = min(_KEYS, keys - j0)
            transpose(x.k[b, h, j0:], k_columns, count, d)
            transpose(x.v[b, h, j0:], v_columns, count, m)
            for i0 in range(j0 if rules.is_causal else 0, queries, _QUERIES):
                rows = min(_QUERIES, queries - i0)
                used = min(count, i0 + rows - j0) if rules.is_causal else count
                _clear(tile, rows, used)
                add_product(x.q[b, h, i0:], k_columns, tile, rows, d, padded(used))
                for row in range(rows):
                    i = i0 + row
                    start, stop = _span(rules, b, h, i, j0, used, keys, tile[row], tile[row])
                    differences(x.u[b, h, i], v_columns, start, stop, 0, p, VALUES, work)
                    distances(start, stop, p, VALUES, work)
                    top = splat(peaks[i])
                    for j in range(start, stop, LANES):
                        term = load(work, (GAP, j)) * weight
                        score = _score(rules, b, h, i, j0 + j, keys, load(tile, (row, j)), term)
                        store(tile, (row, j), score)
                        top = maximum(top, score)
                    peak, added = largest(top), splat(0)
                    for j in range(start, stop, LANES):
                        share = _exp(load(tile, (row, j)) - peak)
                        added += share
                        store(tile, (row, j), share * _kept(rules, job * queries + i, j0 + j))
                    shrink = _exp(splat(peaks[i] - peak))
                    _rescale(out[b, h, i], shrink)
                    peaks[i], sums[i] = peak, sums[i] * largest(shrink) + total(added)
                add_product(tile, x.values[b, h, j0:], out[b, h, i0:], rows, used, width)
        for i in range(queries):
            sums[i] = 1 / sums[i] if sums[i] != 0 else 0  # a row with no valid key gives zeros
            _rescale(out[b, h, i], splat(sums[i]))


@Kernel
def _backward(
    worker: int,
    workers: int,
    x: Tokens,
    rules: _Rules,
    learn_p: bool,
    out: Array,
    softmax: Array,
    out_grad: Array,
    grad: Tokens,
) -> None:
    batch, heads, queries, d = x.q.shape
    keys, m, width = x.k.shape[2], x.u.shape[3], out.shape[3]
    span = min(padded(keys), _KEYS) + LANES
    k_columns, value_columns = np.zeros((d, span), np.float32), np.zeros((width, span), np.float32)
    v_columns, v_grad = np.zeros((m, span), np.float32), np.zeros((m, span), np.float32)
    tile, tile_grad = np.empty((_QUERIES, span), np.float32), np.empty((_QUERIES, span), np.float32)
    work, mode = workspace(m, span), ALL if learn_p else SLOPES
    means = np.empty(queries, np.float32)  # of each row's attention gradient, under its attention
    for job in range(worker, batch * heads, workers):
        b, h = divmod(job, heads)
        p, weight = x.p[h], x.weight[h]
        peaks, inverses = softmax[0, b, h], softmax[1, b, h]
        for i in range(queries):
            products = splat(0)
            for j in range(0, width, LANES):
                products += load(out, (b, h, i, j)) * load(out_grad, (b, h, i, j))
            means[i] = total(products)
        for wide in (grad.q, grad.k, grad.values):
            if len(wide):
                _clear(wide[b, h], wide.shape[2], wide.shape[3])
        p_total, weight_total = 0.0, 0.0
        for j0 in range(0, keys, _KEYS):
            count = min(_KEYS, keys - j0)
            transpose(x.k[b, h, j0:], k_columns, count, d)
            transpose(x.values[b, h, j0:], value_columns, count, width)
            transpose(x.v[b, h, j0:], v_columns, count, m)
            _clear(v_grad, m, count)
            for i0 in range(j0 if rules.is_causal else 0, queries, _QUERIES):
                rows = min(_QUERIES, queries - i0)
                used = min(count, i0 + rows - j0) if rules.is_causal else count
                _clear(tile, rows, used)
                _clear(tile_grad, rows, used)
                add_product(x.q[b, h, i0:], k_columns, tile, rows, d, padded(used))
                add_product(
                    out_grad[b, h, i0:], value_columns, tile_grad, rows, width, padded(used)
                )
                p_tile, weight_tile = splat(0), splat(0)
                for row in range(rows):
                    i = i0 + row
                    start, stop = _span(rules, b, h, i, j0, used, keys, tile[row], tile_grad[row])
                    differences(x.u[b, h, i], v_columns, start, stop, 0, p, mode, work)
                    distances(start, stop, p, mode, work)
                    peak, inverse, mean = peaks[i], inverses[i], means[i]
                    for j in range(start, stop, LANES):
                        term = load(work, (GAP, j)) * weight
                        score = _score(rules, b, h, i, j0 + j, keys, load(tile, (row, j)), term)
                        store(tile, (row, j), _exp(score - peak) * inverse)
                    for j in range(start, stop, LANES):
                        share, kept = load(tile, (row, j)), _kept(rules, job * queries + i, j0 + j)
                        score_grad = share * (load(tile_grad, (row, j)) * kept - mean)
                        weight_tile += score_grad * load(work, (GAP, j))
                        store(work, (UPSTREAM, j), score_grad * -weight)
                        store(tile, (row, j), share * kept)
                        store(tile_grad, (row, j), score_grad * rules.scale)
                    p_tile += spread(work, start, stop, 0, grad.u[b, h, i], v_grad)
                p_total += total(p_tile)
                weight_total += total(weight_tile)
                if len(grad.q):
                    add_product(tile_grad, x.k[b, h, j0:], grad.q[b, h, i0:], rows, used, d)
                if len(grad.k):
                    add_product(tile_grad.T, x.q[b, h, i0:], grad.k[b, h, j0:], used, rows, d)
                if len(grad.values):
                    add_product(
                        tile.T, out_grad[b, h, i0:], grad.values[b, h, j0:], used, rows, width
                    )
            transpose(v_grad, grad.v[b, h, j0:], m, count)
        grad.p[b, h], grad.weight[b, h] = p_total, -weight_total
