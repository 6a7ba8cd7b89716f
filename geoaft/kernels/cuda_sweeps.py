"""The Triton kernels of Lp attention. A program owns a tile of tokens and sweeps the other side.

The backward kernel runs twice, once owning queries and once owning keys. That computes each
distance twice, but every gradient is then a sum along a program's own rows: there are no atomics
or partial buffers, and results repeat bit for bit.

Arguments that are bare pointers are contiguous: (heads,) or (batch, heads, tokens).
`normalisers` holds two numbers per query, its largest score and the log2 of its softmax's sum.
Added together, the second would be rounded away in a row that a bias such as −1e9 covers.
"""

# `triton.jit` is untyped, and Triton grows tuples from () where Python would use lists.
# mypy: disable-error-code="untyped-decorator, assignment"

import math

import triton
import triton.language as tl

from geoaft.kernels.cuda_norm import distance, with_norm
from geoaft.kernels.cuda_tiles import (
    Plan,
    Rules,
    Side,
    View,
    dropout_keys,
    kept,
    load_points,
    load_rows,
    locate,
    pair_scores,
    store_points,
    store_rows,
)

_LOG2_E = tl.constexpr(math.log2(math.e))
_LOWEST = tl.constexpr(-3.4028234663852886e38)  # finite, so that an empty row has no inf − inf


@triton.jit
def forward(
    own: Side,
    other: Side,
    p: tl.tensor,
    weight: tl.tensor,
    normalisers: tl.tensor,
    rules: Rules,
    plan: Plan,
) -> None:
    """Write the output to `own.payload`, by a running softmax. `own` is the queries."""
    own, other, rules = own, other, rules  # else Triton 3.6 loses constants in nested tuples
    place = locate(own.tokens, rules.heads, plan.rows, plan.is_causal)
    p, weight = tl.load(p + place[0][1]), tl.load(weight + place[0][1])
    with_norm(_forward, (own, other, weight, normalisers, rules, plan, place), p, False)


@triton.jit
def _forward(
    own: Side,
    other: Side,
    weight: tl.tensor,
    normalisers: tl.tensor,
    rules: Rules,
    plan: Plan,
    place: tl.tuple,
    p: tl.tensor,
    norm: tl.constexpr,
) -> None:
    head, job, first = place
    i = first + tl.arange(0, plan.rows)[:, None]
    random = dropout_keys(rules, job)
    q = load_rows(own.features, head, i, own.tokens, plan.d, plan.d_padded)
    u = load_points(own, head, i, plan.m)
    peaks, sums = tl.full(i.shape, _LOWEST, tl.float32), tl.zeros(i.shape, tl.float32)
    out = tl.zeros((plan.rows, plan.width_padded), tl.float32)
    begin, end = _span(first, other.tokens, plan, False)
    for start in range(begin, end, plan.columns):
        index = start + tl.arange(0, plan.columns)
        j = index[None, :]
        k, values = _load_wide(other, head, index[:, None], plan)
        dots = tl.dot(q, tl.trans(k), input_precision=plan.precision)
        v = load_points(other, head, j, plan.m)
        gap, _factor, _slopes, _by_p = distance(u, v, p, norm, dots)
        scores = pair_scores(
            dots, weight * gap, rules, head, i, j, (own.tokens, other.tokens), plan
        )
        top = tl.maximum(peaks, tl.max(scores, 1)[:, None])
        shares, shrink = tl.exp2((scores - top) * _LOG2_E), tl.exp2((peaks - top) * _LOG2_E)
        peaks, sums = top, sums * shrink + tl.sum(shares, 1)[:, None]
        if rules.seed is not None:
            shares *= kept(rules, random, i, j)
        out = _add_product(out * shrink, shares, values, plan)
    sums = tl.where(sums == 0, 1.0, sums)  # a row with no valid key stays 0
    store_rows(own.payload, head, i, own.tokens, plan.width, out / sums)
    normalisers += 2 * (job * own.tokens + i)
    tl.store(normalisers, peaks, i < own.tokens)
    tl.store(normalisers + 1, tl.log2(sums), i < own.tokens)


@triton.jit
def row_means(own: Side, out: View, means: tl.tensor, rules: Rules, plan: Plan) -> None:
    """The mean of each query's attention gradient under its attention: output · its gradient."""
    head, job, first = locate(own.tokens, rules.heads, plan.rows, False)
    i = first + tl.arange(0, plan.rows)[:, None]
    outputs = load_rows(out, head, i, own.tokens, plan.width, plan.width_padded)
    grads = load_rows(own.payload, head, i, own.tokens, plan.width, plan.width_padded)
    products = outputs.to(tl.float32) * grads.to(tl.float32)
    tl.store(means + job * own.tokens + i, tl.sum(products, 1)[:, None], i < own.tokens)


@triton.jit
def backward(
    own: Side,
    other: Side,
    grad: Side,
    p: tl.tensor,
    weight: tl.tensor,
    normalisers: tl.tensor,
    means: tl.tensor,
    p_grad: tl.tensor,
    weight_grad: tl.tensor,
    by_keys: tl.constexpr,
    rules: Rules,
    plan: Plan,
) -> None:
    """Write `own`'s gradients to `grad`, and each token's part of those of p and the weight.

    A sum whose target is None is never stored, so the compiler drops the work behind it.
    """
    own, other, grad, rules = own, other, grad, rules  # as in `forward`
    place = locate(own.tokens, rules.heads, plan.rows, plan.is_causal and not by_keys)
    p, weight = tl.load(p + place[0][1]), tl.load(weight + place[0][1])
    with_norm(
        _backward,
        (
            own,
            other,
            grad,
            weight,
            normalisers,
            means,
            p_grad,
            weight_grad,
            by_keys,
            rules,
            plan,
            place,
        ),
        p,
        p_grad is not None,
    )


@triton.jit
def _backward(
    own: Side,
    other: Side,
    grad: Side,
    weight: tl.tensor,
    normalisers: tl.tensor,
    means: tl.tensor,
    p_grad: tl.tensor,
    weight_grad: tl.tensor,
    by_keys: tl.constexpr,
    rules: Rules,
    plan: Plan,
    place: tl.tuple,
    p: tl.tensor,
    norm: tl.constexpr,
) -> None:
    head, job, first = place
    rows = first + tl.arange(0, plan.rows)[:, None]
    random = dropout_keys(rules, job)
    features, payload = _load_wide(own, head, rows, plan)
    points = load_points(own, head, rows, plan.m)
    features_sum = tl.zeros(features.shape, tl.float32)
    payload_sum = tl.zeros(payload.shape, tl.float32)
    p_sum, weight_sum = tl.zeros(rows.shape, tl.float32), tl.zeros(rows.shape, tl.float32)
    points_sum = ()
    for _r in tl.static_range(plan.m):
        points_sum += (tl.zeros(rows.shape, tl.float32),)
    begin, end = _span(first, other.tokens, plan, by_keys)
    for start in range(begin, end, plan.columns):
        index = start + tl.arange(0, plan.columns)
        columns = index[None, :]
        if by_keys:
            i, j, queries, keys = columns, rows, other.tokens, own.tokens
        else:
            i, j, queries, keys = rows, columns, own.tokens, other.tokens
        other_features, other_payload = _load_wide(other, head, index[:, None], plan)
        dots = tl.dot(features, tl.trans(other_features), input_precision=plan.precision)
        share_grads = tl.dot(payload, tl.trans(other_payload), input_precision=plan.precision)
        gap, factor, slopes, by_p = distance(
            points, load_points(other, head, columns, plan.m), p, norm, dots
        )
        scores = pair_scores(dots, weight * gap, rules, head, i, j, (queries, keys), plan)
        query = job * queries + i
        peak = tl.load(normalisers + 2 * query, i < queries, 0.0)
        log_sum = tl.load(normalisers + 2 * query + 1, i < queries, 0.0)
        shares = tl.exp2((scores - peak) * _LOG2_E - log_sum)
        kept_shares = shares
        if rules.seed is not None:
            kept_shares *= kept(rules, random, i, j)
        mean = tl.load(means + query, i < queries, 0.0)
        score_grads = kept_shares * share_grads - shares * mean
        points_sum = _add_row_sums(points_sum, score_grads * factor, slopes)
        p_sum, weight_sum = _add_row_sums((p_sum, weight_sum), score_grads, (by_p, gap))
        features_sum = _add_product(features_sum, score_grads, other_features, plan)
        payload_sum = _add_product(payload_sum, kept_shares, other_payload, plan)
    if grad.features is not None:
        store_rows(grad.features, head, rows, own.tokens, plan.d, features_sum * rules.scale)
    if grad.payload is not None:
        store_rows(grad.payload, head, rows, own.tokens, plan.width, payload_sum)
    if grad.points is not None:
        store_points(grad, head, rows, points_sum, -weight)
    if p_grad is not None:
        tl.store(p_grad + job * own.tokens + rows, -weight * p_sum, rows < own.tokens)
    if weight_grad is not None:
        tl.store(weight_grad + job * own.tokens + rows, -weight_sum, rows < own.tokens)


@triton.jit
def _span(
    first: tl.tensor, tokens: tl.tensor, plan: Plan, by_keys: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The range of the other side's tokens that the tile from `first` on can be paired with."""
    begin, end = 0, tokens
    if plan.is_causal:
        if by_keys:
            begin = first
        else:
            end = tl.minimum(tokens, first + plan.rows)
    return begin, end


@triton.jit
def _load_wide(
    side: Side, head: tl.tuple, rows: tl.tensor, plan: Plan
) -> tuple[tl.tensor, tl.tensor]:
    return (
        load_rows(side.features, head, rows, side.tokens, plan.d, plan.d_padded),
        load_rows(side.payload, head, rows, side.tokens, plan.width, plan.width_padded),
    )


@triton.jit
def _add_product(total: tl.tensor, tile: tl.tensor, wide: tl.tensor, plan: Plan) -> tl.tensor:
    return tl.dot(tile.to(wide.dtype), wide, total, input_precision=plan.precision)


@triton.jit
def _add_row_sums(totals: tl.tuple, common: tl.tensor, tiles: tl.tuple) -> tl.tuple:
    """totals[r] + Σ over columns of common · tiles[r]."""
    added = ()
    for r in tl.static_range(len(totals)):
        added += (totals[r] + tl.sum(common * tiles[r], 1)[:, None],)
    return added
