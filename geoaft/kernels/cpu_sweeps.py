"""The CPU kernels of Lp attention. Each head is walked in tiles of queries × keys.

The forward pass keeps a running softmax. The backward pass recomputes each tile from the rows'
peaks and sums, and redraws its dropout from the seed. Peaks and sums stay apart: added as
logarithms, a huge bias would round the sum away.

`maps`, unless it is empty, holds the matrices that give u from q and v from k. Loops over a tile's
rows each do little, so that the processor overlaps their turns.
"""

import numpy as np

from geoaft.kernels.context import Tokens
from geoaft.kernels.cpu_jit import Array, Kernel, inline
from geoaft.kernels.cpu_matmul import add_product, set_product
from geoaft.kernels.cpu_norm import (
    ALL,
    GAP,
    SLOPES,
    UPSTREAM,
    VALUES,
    differences,
    distances,
    spread,
    workspace,
)
from geoaft.kernels.cpu_rules import Rules, kept, score_of, span
from geoaft.kernels.cpu_simd import (
    LANES,
    exp,
    largest,
    load,
    maximum,
    prefetch,
    splat,
    store,
    total,
)
from geoaft.kernels.cpu_tiles import clear, padded, rescale, scratch, transpose

_QUERIES, _KEYS = 32, 256  # one tile
_START, _STOP, _SHIFT = range(3)
"""A row's span: its columns in the tile, and how far on they lie in the workspace."""


@inline
def _measure(u: Array, v: Array, spans: Array, row: int, p: float, mode: int, work: Array) -> int:
    """Put the distances of as many rows as fit side by side in `work`, and return the next row."""
    filled = 0
    while row < len(spans) and filled + spans[row, _STOP] - spans[row, _START] <= _KEYS:
        start, stop = spans[row, _START], spans[row, _STOP]
        spans[row, _SHIFT] = filled - start
        differences(u[row], v, start, stop, filled - start, p, mode, work)
        filled, row = filled + stop - start, row + 1
    distances(0, filled, p, mode, work)
    return row


@inline
def _fetch(tokens: Array, head: tuple[int, int], i: int) -> None:
    """Ask for a row of the next head. Short heads would spend a third of their time waiting."""
    if head[0] < len(tokens) and i < tokens.shape[2] <= _KEYS:
        for j in range(0, tokens.shape[3], LANES):
            prefetch(tokens, (head[0], head[1], i, j))


@inline
def _set_product(a: Array, b: Array, c: Array) -> None:
    set_product(a, b, c, len(a), len(b), b.shape[1])


@Kernel
def forward(
    worker: int, workers: int, x: Tokens, maps: Array, rules: Rules, out: Array, softmax: Array
) -> None:
    """Here `maps` is transposed."""
    batch, heads, queries, d = x.q.shape
    keys, m, width = x.k.shape[2], x.u.shape[3], out.shape[3]
    room = min(padded(keys), _KEYS) + LANES  # the odd vector keeps rows off one set of the cache
    k_columns, v_columns, tile = scratch(d, room), scratch(m, room), scratch(_QUERIES, room)
    work, tops = workspace(m, _KEYS + LANES), np.empty(_QUERIES, np.float32)
    spans = np.empty((_QUERIES, 3), np.intp)
    for job in range(worker, batch * heads, workers):
        (b, h), following = divmod(job, heads), divmod(job + workers, heads)
        p, weight = x.p[h], x.weight[h]
        peaks, sums = softmax[0, b, h], softmax[1, b, h]  # sums end as their inverses
        if maps.size:
            _set_product(x.q[b, h], maps[0, h], x.u[b, h])
            _set_product(x.k[b, h], maps[1, h], x.v[b, h])
        clear(out[b, h], queries, width)
        peaks[:], sums[:] = np.finfo(np.float32).min, 0
        for j0 in range(0, min(keys, queries) if rules.is_causal else keys, _KEYS):
            count = min(_KEYS, keys - j0)
            transpose(x.k[b, h, j0:], k_columns, count, d)
            transpose(x.v[b, h, j0:], v_columns, count, m)
            for i0 in range(j0 if rules.is_causal else 0, queries, _QUERIES):
                rows = min(_QUERIES, queries - i0)
                used = min(count, i0 + rows - j0) if rules.is_causal else count
                clear(tile, rows, used)
                add_product(x.q[b, h, i0:], k_columns, tile, rows, d, padded(used))
                for row in range(rows):
                    found = span(rules, b, h, i0 + row, j0, used, tile[row], tile[row])
                    spans[row, _START], spans[row, _STOP] = found
                last = 0
                while (first := last) < rows:
                    last = _measure(x.u[b, h, i0:], v_columns, spans[:rows], first, p, VALUES, work)
                    for row in range(first, last):
                        i, top = i0 + row, splat(peaks[i0 + row])
                        for j in range(spans[row, _START], spans[row, _STOP], LANES):
                            term = load(work, (GAP, j + spans[row, _SHIFT])) * weight
                            score = score_of(rules, b, h, i, j0 + j, load(tile, (row, j)), term)
                            store(tile, (row, j), score)
                            top = maximum(top, score)
                        tops[row] = largest(top)
                        _fetch(x.q, following, i)
                        _fetch(x.k, following, i)
                for row in range(rows):
                    i, peak, added = i0 + row, tops[row], splat(0)
                    for j in range(spans[row, _START], spans[row, _STOP], LANES):
                        share = exp(load(tile, (row, j)) - peak)
                        added += share
                        store(tile, (row, j), share * kept(rules, job * queries + i, j0 + j))
                    if j0:
                        shrink = exp(splat(peaks[i] - peak))
                        rescale(out[b, h, i], shrink)
                        sums[i] *= largest(shrink)
                    peaks[i], sums[i] = peak, sums[i] + total(added)
                    _fetch(x.values, following, i)
                    _fetch(out, following, i)
                add_product(tile, x.values[b, h, j0:], out[b, h, i0:], rows, used, width)
        for i in range(queries):
            sums[i] = 1 / sums[i] if sums[i] != 0 else 0  # a row with no valid key gives zeros
            rescale(out[b, h, i], splat(sums[i]))


@Kernel
def backward(
    worker: int,
    workers: int,
    x: Tokens,
    maps: Array,
    rules: Rules,
    learn_p: bool,
    out: Array,
    softmax: Array,
    out_grad: Array,
    grad: Tokens,
    maps_grad: Array,
) -> None:
    batch, heads, queries, d = x.q.shape
    keys, m, width = x.k.shape[2], x.u.shape[3], out.shape[3]
    room = min(padded(keys), _KEYS) + LANES
    k_columns, value_columns = scratch(d, room), scratch(width, room)
    v_columns, v_grad = scratch(m, room), scratch(m, room)
    tile, tile_grad = scratch(_QUERIES, room), scratch(_QUERIES, room)
    work, mode = workspace(m, _KEYS + LANES), ALL if learn_p else SLOPES
    spans = np.empty((_QUERIES, 3), np.intp)
    means = np.empty(queries, np.float32)  # of each row's attention gradient, under its attention
    for job in range(worker, batch * heads, workers):
        (b, h), following = divmod(job, heads), divmod(job + workers, heads)
        p, weight = x.p[h], x.weight[h]
        peaks, inverses = softmax[0, b, h], softmax[1, b, h]
        for i in range(queries):
            products = splat(0)
            for j in range(0, width, LANES):
                products += load(out, (b, h, i, j)) * load(out_grad, (b, h, i, j))
            means[i] = total(products)
        for wide in (grad.q, grad.k, grad.values):
            if len(wide):
                clear(wide[b, h], wide.shape[2], wide.shape[3])
        p_total, weight_total = 0.0, 0.0
        for j0 in range(0, keys, _KEYS):
            count = min(_KEYS, keys - j0)
            transpose(x.k[b, h, j0:], k_columns, count, d)
            transpose(x.values[b, h, j0:], value_columns, count, width)
            transpose(x.v[b, h, j0:], v_columns, count, m)
            clear(v_grad, m, count)
            for i0 in range(j0 if rules.is_causal else 0, queries, _QUERIES):
                rows = min(_QUERIES, queries - i0)
                used = min(count, i0 + rows - j0) if rules.is_causal else count
                clear(tile, rows, used)
                clear(tile_grad, rows, used)
                add_product(x.q[b, h, i0:], k_columns, tile, rows, d, padded(used))
                add_product(
                    out_grad[b, h, i0:], value_columns, tile_grad, rows, width, padded(used)
                )
                for row in range(rows):
                    found = span(rules, b, h, i0 + row, j0, used, tile[row], tile_grad[row])
                    spans[row, _START], spans[row, _STOP] = found
                p_tile, weight_tile, last = splat(0), splat(0), 0
                while (first := last) < rows:
                    last = _measure(x.u[b, h, i0:], v_columns, spans[:rows], first, p, mode, work)
                    for row in range(first, last):
                        i, peak, inverse = i0 + row, peaks[i0 + row], inverses[i0 + row]
                        for j in range(spans[row, _START], spans[row, _STOP], LANES):
                            term = load(work, (GAP, j + spans[row, _SHIFT])) * weight
                            score = score_of(rules, b, h, i, j0 + j, load(tile, (row, j)), term)
                            store(tile, (row, j), exp(score - peak) * inverse)
                        _fetch(x.q, following, i)
                        _fetch(x.k, following, i)
                        _fetch(x.values, following, i)
                    for row in range(first, last):
                        i, mean, shift = i0 + row, means[i0 + row], spans[row, _SHIFT]
                        for j in range(spans[row, _START], spans[row, _STOP], LANES):
                            share = load(tile, (row, j))
                            factor = kept(rules, job * queries + i, j0 + j)
                            score_grad = share * (load(tile_grad, (row, j)) * factor - mean)
                            weight_tile += score_grad * load(work, (GAP, j + shift))
                            store(work, (UPSTREAM, j + shift), score_grad * -weight)
                            store(tile, (row, j), share * factor)
                            store(tile_grad, (row, j), score_grad * rules.scale)
                        _fetch(out, following, i)
                        _fetch(out_grad, following, i)
                    for row in range(first, last):
                        i, start, stop = i0 + row, spans[row, _START], spans[row, _STOP]
                        u_grad = grad.u[b, h, i]
                        p_tile += spread(work, start, stop, spans[row, _SHIFT], u_grad, v_grad)
                        _fetch(grad.q, following, i)
                        _fetch(grad.k, following, i)
                        _fetch(grad.values, following, i)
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
        if maps.size:
            _set_product(grad.u[b, h].T, x.q[b, h], maps_grad[b, 0, h])
            _set_product(grad.v[b, h].T, x.k[b, h], maps_grad[b, 1, h])
            if len(grad.q):
                add_product(grad.u[b, h], maps[0, h], grad.q[b, h], queries, m, d)
            if len(grad.k):
                add_product(grad.v[b, h], maps[1, h], grad.k[b, h], keys, m, d)
