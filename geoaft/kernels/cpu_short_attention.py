"""Plain attention on the CPU for short texts, whose queries each see one unbroken run of keys.

Texts that share a row, or are padded, cost only their own pairs. The weights are kept for the
backward pass. Dropout draws as it does in Lp attention, so the two can be paired.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.context import Context, token_major
from geoaft.kernels.cpu_jit import Array, Kernel, inline, rows_contiguous
from geoaft.kernels.cpu_matmul import add_product, set_product
from geoaft.kernels.cpu_rules import dropout_factor, dropout_seed
from geoaft.kernels.cpu_simd import (
    LANES,
    exp,
    if_less,
    lane_numbers,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
)
from geoaft.kernels.cpu_tiles import clear, padded, scratch, transpose

_LONGEST = 96
"""Of a run of keys. SDPA is faster on longer ones, unless dropout sends it down its slow path."""


class _Heads(NamedTuple):
    q: Any
    k: Any
    values: Any


class _Rules(NamedTuple):
    starts: Array  # (batch, queries): the first key that each sees
    counts: Array
    scale: Any
    dropout: Any
    seed: int


def short_attention(q: Tensor, k: Tensor, values: Tensor, context: Context) -> Tensor | None:
    """For float32 (batch, heads, tokens, ·) tensors. None if SDPA should take this call."""
    if context.bias is not None or not q.shape[:2] == k.shape[:2] == values.shape[:2]:
        return None
    if q.shape[3] % LANES or values.shape[3] % LANES:
        return None
    runs = _runs(context, len(q), q.shape[2], k.shape[2])
    if runs is None or (runs[1].max() > _LONGEST and not context.dropout):
        return None
    seed = dropout_seed() if context.dropout else 0
    rules = _Rules(runs[0], runs[1], np.float32(context.scale), np.float32(context.dropout), seed)
    out: Tensor = _Attention.apply(rules, *map(rows_contiguous, (q, k, values)))  # type: ignore[no-untyped-call]
    return out


def _runs(context: Context, batch: int, queries: int, keys: int) -> Array | None:
    """Each query's first key and number of keys, unless one has a gap or the heads differ."""
    if context.mask is not None and (context.mask.shape[1] > 1 or context.mask.dtype != torch.bool):
        return None
    mask = np.ones((1, 1, 1, 1), bool) if context.mask is None else context.mask.numpy()
    mask = np.broadcast_to(mask[:, 0], (len(mask), queries, keys))
    mask = np.tril(mask) if context.is_causal else mask
    runs = np.empty((2, batch, queries), np.intp)
    runs[0], runs[1] = mask.argmax(-1), mask.sum(-1, np.int32)
    edges = np.count_nonzero(mask[..., 1:] > mask[..., :-1]) + np.count_nonzero(mask[..., 0])
    return runs if edges == np.count_nonzero(runs[1, : len(mask)]) else None


@inline
def _text(rules: _Rules, b: int, first: int) -> tuple[int, int, int]:
    """The end of the queries from `first` on that start at one key, that key, and the most seen."""
    last, start, count = first, rules.starts[b, first], 0
    while last < rules.starts.shape[1] and rules.starts[b, last] == start:
        last, count = last + 1, max(count, rules.counts[b, last])
    return last, start, count


@Kernel
def _forward(worker: int, workers: int, x: _Heads, rules: _Rules, out: Array, saved: Array) -> None:
    batch, heads, queries, d = x.q.shape
    keys, width = x.values.shape[2:]
    k_columns, tile = scratch(d, padded(keys) + LANES), scratch(queries, saved.shape[3])
    for job in range(worker, batch * heads, workers):
        (b, h), last = divmod(job, heads), 0
        transpose(x.k[b, h], k_columns, keys, d)
        while (first := last) < queries:
            last, start, count = _text(rules, b, first)
            rows, weights = last - first, saved[b, h, first:]
            set_product(x.q[b, h, first:], k_columns[:, start:], tile, rows, d, padded(count))
            for row in range(rows):
                seen, top = rules.counts[b, first + row], splat(np.finfo(np.float32).min)
                for j in range(0, count, LANES):
                    score = load(tile, (row, j)) * rules.scale
                    score = if_less(lane_numbers(), seen - j, score, -np.inf)
                    store(tile, (row, j), score)
                    top = maximum(top, score)
                peak, added = largest(top), splat(0)
                for j in range(0, count, LANES):
                    share = exp(load(tile, (row, j)) - peak)
                    store(tile, (row, j), share)
                    added += share
                inverse = 1 / total(added) if seen else 0
                for j in range(0, count, LANES):
                    share, i = load(tile, (row, j)) * inverse, job * queries + first + row
                    store(weights, (row, j), share)
                    factor = dropout_factor(rules.dropout, rules.seed, i, start + j)
                    store(tile, (row, j), share * factor)
            set_product(tile, x.values[b, h, start:], out[b, h, first:], rows, count, width)


@Kernel
def _backward(
    worker: int, workers: int, x: _Heads, rules: _Rules, saved: Array, out_grad: Array, grad: _Heads
) -> None:
    batch, heads, queries, d = x.q.shape
    keys, width = x.values.shape[2:]
    value_columns = scratch(width, padded(keys) + LANES)
    tile, tile_grad = scratch(queries, saved.shape[3]), scratch(queries, saved.shape[3])
    for job in range(worker, batch * heads, workers):
        (b, h), last = divmod(job, heads), 0
        transpose(x.values[b, h], value_columns, keys, width)
        for wide in (grad.k, grad.values):
            if len(wide):
                clear(wide[b, h], keys, wide.shape[3])
        while (first := last) < queries:
            last, start, count = _text(rules, b, first)
            rows, weights, upstream = last - first, saved[b, h, first:], out_grad[b, h, first:]
            set_product(upstream, value_columns[:, start:], tile_grad, rows, width, padded(count))
            for row in range(rows):
                products, i = splat(0), job * queries + first + row
                for j in range(0, count, LANES):
                    factor = dropout_factor(rules.dropout, rules.seed, i, start + j)
                    dropped = load(weights, (row, j)) * factor
                    product = dropped * load(tile_grad, (row, j))
                    store(tile, (row, j), dropped)
                    store(tile_grad, (row, j), product)
                    products += product
                mean = total(products)
                for j in range(0, count, LANES):
                    score_grad = load(tile_grad, (row, j)) - load(weights, (row, j)) * mean
                    store(tile_grad, (row, j), score_grad * rules.scale)
            if len(grad.q):
                set_product(tile_grad, x.k[b, h, start:], grad.q[b, h, first:], rows, count, d)
            if len(grad.k):
                add_product(tile_grad.T, x.q[b, h, first:], grad.k[b, h, start:], count, rows, d)
            if len(grad.values):
                add_product(tile.T, upstream, grad.values[b, h, start:], count, rows, width)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rules: _Rules, *tensors: Tensor) -> Tensor:
        x, longest = _Heads(*tensors), int(rules.counts.max())
        out = token_major(x.q, x.values.shape[3])
        weights = x.q.new_empty(*x.q.shape[:3], longest + -longest % LANES)
        _forward(weights.numel(), x, rules, out, weights)
        ctx.rules = rules
        ctx.save_for_backward(weights, *x)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        (weights, *x), wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        # An empty array tells the kernel to skip that product.
        grad = [
            token_major(t if want else t[:0], t.shape[3]) for t, want in zip(x, wanted, strict=True)
        ]
        given = (_Heads(*x), ctx.rules, weights, rows_contiguous(out_grad))
        _backward(weights.numel(), *given, _Heads(*grad))
        return None, *(g if want else None for g, want in zip(grad, wanted, strict=True))
