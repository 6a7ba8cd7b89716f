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
    Plan,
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
    own: Side, other: Side, softmax: tl.tensor, score: tl.constexpr, rules: Rules, plan: Plan
) -> None:
    """Write the output to `own.payload`, by a running softmax. `own` is the queries."""
    own, other, rules = own, other, rules  # else Triton 3.6 loses constants in nested tuples
    head, job, first = locate(own.tokens, rules.heads, plan.rows, plan.is_causal)
    i = first + tl.arange(0, plan.rows)[:, None]
    random = dropout_keys(rules, job)
    q = load_rows(own.wide, head, i, own.tokens, plan.d, plan.d_padded)
    features = load_features(own.features, head, i, plan.query_features)
    peaks, sums = tl.full(i.shape, _LOWEST, tl.float32), tl.zeros(i.shape, tl.float32)
    out = tl.zeros((plan.rows, plan.width_padded), tl.float32)
    begin, end = _span(first, other.tokens, plan, False)
    for start in range(begin, end, plan.columns):
        index = start + tl.arange(0, plan.columns)
        j = index[None, :]
        k, values = _load_wide(other, head, index[:, None], plan)
        dots = tl.dot(q, tl.trans(k), input_precision=plan.precision)
        term = score(features, load_features(other.features, head, j, plan.key_features), dots)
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
    plan: Plan,
) -> None:
    """Write `own`'s gradients to `grad`. The compiler drops the work behind one that is None.

    The queries' sweep fills `means` with each one's output · its gradient, for the keys' to read.
    """
    own, other, grad, out, rules = own, other, grad, out, rules  # as in `forward`
    head, job, first = locate(own.tokens, rules.heads, plan.rows, plan.is_causal and not by_keys)
    rows = first + tl.arange(0, plan.rows)[:, None]
    random = dropout_keys(rules, job)
    wide, payload = _load_wide(own, head, rows, plan)
    if by_keys:
        features = load_features(own.features, head, rows, plan.key_features)
    else:
        features = load_features(own.features, head, rows, plan.query_features)
        outputs = load_rows(out, head, rows, own.tokens, plan.width, plan.width_padded)
        own_means = tl.sum(outputs.to(tl.float32) * payload.to(tl.float32), 1)[:, None]
        tl.store(means + job * own.tokens + rows, own_means, rows < own.tokens)
    wide_sum, payload_sum = tl.zeros(wide.shape, tl.float32), tl.zeros(payload.shape, tl.float32)
    totals = ()
    for _n in tl.static_range(len(features)):
        totals += (tl.zeros((plan.rows, THREADS_A_ROW), tl.float32),)
    begin, end = _span(first, other.tokens, plan, by_keys)
    for start in range(begin, end, plan.columns):
        index = start + tl.arange(0, plan.columns)
        if by_keys:
            i, j, queries, keys = index[None, :], rows, other.tokens, own.tokens
            pair = (load_features(other.features, head, i, plan.query_features), features)
            mean = tl.load(means + job * queries + i, i < queries, 0.0)
        else:
            i, j, queries, keys = rows, index[None, :], own.tokens, other.tokens
            pair = (features, load_features(other.features, head, j, plan.key_features))
            mean = own_means
        other_wide, other_payload = _load_wide(other, head, index[:, None], plan)
        dots = tl.dot(wide, tl.trans(other_wide), input_precision=plan.precision)
        share_grads = tl.dot(payload, tl.trans(other_payload), input_precision=plan.precision)
        term = score(pair[0], pair[1], dots)
        scores = pair_scores(dots, term, rules, head, i, j, (queries, keys), plan)
        peak = tl.load(softmax + 2 * job * queries + i, i < queries, 0.0)
        log_sum = tl.load(softmax + (2 * job + 1) * queries + i, i < queries, 0.0)
        shares = tl.exp2((scores - peak) * _LOG2_E - log_sum)
        kept_shares = shares
        if rules.seed is not None:
            kept_shares *= kept(rules, random, i, j)
        score_grads = kept_shares * share_grads - shares * mean
        totals = add_gradients(pair[0], pair[1], dots, score_grads, totals)
        wide_sum = _add_product(wide_sum, score_grads, other_wide, plan)
        payload_sum = _add_product(payload_sum, kept_shares, other_payload, plan)
    if grad.wide is not None:
        store_rows(grad.wide, head, rows, own.tokens, plan.d, wide_sum * rules.scale)
    if grad.payload is not None:
        store_rows(grad.payload, head, rows, own.tokens, plan.width, payload_sum)
    sums = ()
    for n in tl.static_range(len(features)):
        sums += (tl.sum(totals[n], 1)[:, None],)
    store_features(grad.features, head, rows, sums)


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
        load_rows(side.wide, head, rows, side.tokens, plan.d, plan.d_padded),
        load_rows(side.payload, head, rows, side.tokens, plan.width, plan.width_padded),
    )


@triton.jit
def _add_product(total: tl.tensor, tile: tl.tensor, wide: tl.tensor, plan: Plan) -> tl.tensor:
    return tl.dot(tile.to(wide.dtype), wide, total, input_precision=plan.precision)
