"""The Triton kernels of attention. A program owns a tile of tokens and sweeps the other side.

The backward kernel runs twice, first owning queries and then owning keys. That computes each
score twice, but every gradient is then a sum along a program's own rows: there are no atomics, and
results repeat bit for bit.

Arguments that are bare pointers are contiguous. `softmax` is (batch, heads, 2, queries), and holds
each query's largest score and the log2 of its sum.
"""

# `triton.jit` is untyped, and Triton grows tuples from () where Python would use lists.
# mypy: disable-error-code="untyped-decorator, assignment"

import math

import triton
import triton.language as tl

from geoaft.kernels.cuda.tiles import (
    THREADS_A_ROW,
    Rules,
    Side,
    View,
    dropout_keys,
    kept,
    load_features,
    load_rows,
    locate,
    pair_scores,
    store_features,
    store_rows,
)

_LOG2_E = tl.constexpr(math.log2(math.e))
_LOWEST = tl.constexpr(-3.4028234663852886e38)  # finite, so that an empty row has no inf − inf


@triton.jit
def forward(
    own: Side,
    other: Side,
    softmax: tl.tensor,
    score: tl.constexpr,
    rules: Rules,
    plan: tl.constexpr,
) -> None:
    """Write the output to `own.payload`, by a running softmax. `own` is the queries."""
    own, other, rules = own, other, rules  # else Triton 3.6 loses constants in nested tuples
    head, job, first = locate(own.tokens, rules.heads, plan.rows, plan.is_causal)
    i = first + tl.arange(0, plan.rows)[:, None]
    random = dropout_keys(rules, job)
    q = load_rows(own.wide, head, i, own.tokens, plan.d, plan.d_padded)
    features = _features(own, head, i, i, plan.query_features, plan)
    peaks, sums = tl.full(i.shape, _LOWEST, tl.float32), tl.zeros(i.shape, tl.float32)
    out = tl.zeros((plan.rows, plan.width_padded), tl.float32)
    begin, end = _span(first, other.tokens, plan, False)
    for start in range(begin, end, plan.columns):
        index = start + tl.arange(0, plan.columns)
        j = index[None, :]
        k, values = _load_wide(other, head, index[:, None], plan)
        dots = tl.dot(q, tl.trans(k), input_precision=plan.precision)
        others = _features(other, head, j, index[:, None], plan.key_features, plan)
        term = _term(features, others, dots, score, False, plan)
        scores = pair_scores(dots, term, rules, head, i, j, (own.tokens, other.tokens), plan)
        top = tl.maximum(peaks, tl.max(scores, 1)[:, None])
        shares, shrink = tl.exp2((scores - top) * _LOG2_E), tl.exp2((peaks - top) * _LOG2_E)
        peaks, sums = top, sums * shrink + tl.sum(shares, 1)[:, None]
        if rules.seed is not None:
            shares *= kept(rules, random, i, j)
        out = _add_product(out * shrink, shares, values, plan)
    sums = tl.where(sums == 0, 1.0, sums)  # a row with no valid key stays 0
    store_rows(own.payload, head, i, own.tokens, plan.width, out / sums)
    softmax += 2 * job * own.tokens + i
    tl.store(softmax, peaks, i < own.tokens)
    tl.store(softmax + own.tokens, tl.log2(sums), i < own.tokens)


@triton.jit
def backward(
    own: Side,
    other: Side,
    grad: Side,
    out: View,
    softmax: tl.tensor,
    means: tl.tensor,
    by_keys: tl.constexpr,
    add_gradients: tl.constexpr,
    score: tl.constexpr,
    rules: Rules,
    plan: tl.constexpr,
) -> None:
    """Write `own`'s gradients to `grad`. The compiler drops the work behind one that is None.

    The queries' sweep fills `means` with each one's output · its gradient, for the keys' to read.
    """
    own, other, grad, out, rules = own, other, grad, out, rules  # as in `forward`
    head, job, first = locate(own.tokens, rules.heads, plan.rows, plan.is_causal and not by_keys)
    rows = first + tl.arange(0, plan.rows)[:, None]
    random = dropout_keys(rules, job)
    wide, payload = _load_wide(own, head, rows, plan)
    own_count: tl.constexpr = plan.key_features if by_keys else plan.query_features
    other_count: tl.constexpr = plan.query_features if by_keys else plan.key_features
    features = _features(own, head, rows, rows, own_count, plan)
    if not by_keys:
        outputs = load_rows(out, head, rows, own.tokens, plan.width, plan.width_padded)
        own_means = tl.sum(outputs.to(tl.float32) * payload.to(tl.float32), 1)[:, None]
        tl.store(means + job * own.tokens + rows, own_means, rows < own.tokens)
    wide_sum, payload_sum = tl.zeros(wide.shape, tl.float32), tl.zeros(payload.shape, tl.float32)
    if plan.is_product:
        totals = tl.zeros(features.shape, tl.float32)
    else:
        totals = ()
        for _n in tl.static_range(own_count):
            totals += (tl.zeros((plan.rows, THREADS_A_ROW), tl.float32),)
    begin, end = _span(first, other.tokens, plan, by_keys)
    for start in range(begin, end, plan.columns):
        index = start + tl.arange(0, plan.columns)
        if by_keys:
            i, j, queries, keys = index[None, :], rows, other.tokens, own.tokens
            mean = tl.load(means + job * queries + i, i < queries, 0.0)
        else:
            i, j, queries, keys = rows, index[None, :], own.tokens, other.tokens
            mean = own_means
        others = _features(other, head, index[None, :], index[:, None], other_count, plan)
        other_wide, other_payload = _load_wide(other, head, index[:, None], plan)
        dots = tl.dot(wide, tl.trans(other_wide), input_precision=plan.precision)
        share_grads = tl.dot(payload, tl.trans(other_payload), input_precision=plan.precision)
        term = _term(features, others, dots, score, by_keys, plan)
        scores = pair_scores(dots, term, rules, head, i, j, (queries, keys), plan)
        peak = tl.load(softmax + 2 * job * queries + i, i < queries, 0.0)
        log_sum = tl.load(softmax + (2 * job + 1) * queries + i, i < queries, 0.0)
        shares = tl.exp2((scores - peak) * _LOG2_E - log_sum)
        kept_shares = shares
        if rules.seed is not None:
            kept_shares *= kept(rules, random, i, j)
        score_grads = kept_shares * share_grads - shares * mean
        if plan.is_product:
            totals = _add_product(totals, score_grads, others, plan)
        elif by_keys:
            totals = add_gradients(others, features, dots, score_grads, totals)
        else:
            totals = add_gradients(features, others, dots, score_grads, totals)
        wide_sum = _add_product(wide_sum, score_grads, other_wide, plan)
        payload_sum = _add_product(payload_sum, kept_shares, other_payload, plan)
    if grad.wide is not None:
        store_rows(grad.wide, head, rows, own.tokens, plan.d, wide_sum * rules.scale)
    if grad.payload is not None:
        store_rows(grad.payload, head, rows, own.tokens, plan.width, payload_sum)
    if plan.is_product:
        store_rows(grad.features, head, rows, own.tokens, own_count, totals)
    else:
        sums = ()
        for n in tl.static_range(own_count):
            sums += (tl.sum(totals[n], 1)[:, None],)
        store_features(grad.features, head, rows, sums)


@triton.jit
def _features(
    side: Side,
    head: tl.tuple,
    index: tl.tensor,
    rows: tl.tensor,
    count: tl.constexpr,
    plan: tl.constexpr,
) -> tl.tuple:
    """A tile for tensor cores, or else one for each feature. `rows` is `index` as a column."""
    if plan.is_product:
        found = load_rows(side.features, head, rows, side.tokens, count, count)
    else:
        found = load_features(side.features, head, index, count)
    return found


@triton.jit
def _term(
    own: tl.tuple,
    others: tl.tuple,
    like: tl.tensor,
    score: tl.constexpr,
    by_keys: tl.constexpr,
    plan: tl.constexpr,
) -> tl.tensor:
    if plan.is_product:
        term = tl.dot(own, tl.trans(others))
    elif by_keys:
        term = score(others, own, like)
    else:
        term = score(own, others, like)
    return term


@triton.jit
def _span(
    first: tl.tensor, tokens: tl.tensor, plan: tl.constexpr, by_keys: tl.constexpr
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
    side: Side, head: tl.tuple, rows: tl.tensor, plan: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    return (
        load_rows(side.wide, head, rows, side.tokens, plan.d, plan.d_padded),
        load_rows(side.payload, head, rows, side.tokens, plan.width, plan.width_padded),
    )


@triton.jit
def _add_product(
    total: tl.tensor, tile: tl.tensor, wide: tl.tensor, plan: tl.constexpr
) -> tl.tensor:
    return tl.dot(tile.to(wide.dtype), wide, total, input_precision=plan.precision)
