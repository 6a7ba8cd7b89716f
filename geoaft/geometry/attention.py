"""Attention with a score term, by the fastest path that is right for its form."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from geoaft.geometry.compiling import widen
from geoaft.geometry.forms import Bilinear, Form, Pairwise
from geoaft.geometry.heads import centre, ungrouped
from geoaft.geometry.support import Support
from geoaft.geometry.term import ScoreTerm, full_precision
from geoaft.kernels.centring import centred
from geoaft.kernels.context import Context
from geoaft.kernels.dispatch import can_fuse_attention
from geoaft.kernels.fused import fused_attention, result_dtype

_BLOCK_PAIRS = 2**21
"""The general path holds the scores of this many query-key pairs at once, over all heads."""


@dataclass(frozen=True)
class _Context(Context):
    """With what only the general path can do."""

    softcap: float | None = None
    sinks: Tensor | None = None


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    residual: ScoreTerm,
    mask: Tensor | None = None,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    bias: Tensor | None = None,
    dropout: float = 0.0,
    softcap: float | None = None,
    sinks: Tensor | None = None,
) -> Tensor:
    """softmax(scale · q·k + bias + residual) · v, for (batch, heads, tokens, ·) tensors.

    `mask` is boolean, True where a query may attend; it and `bias` broadcast to (batch, heads,
    queries, keys). With `is_causal`, query i also sees no key after the i-th, as in PyTorch. A
    query with no valid key gives zeros. `scale` is 1/√head_dim by default. k and v may have fewer
    heads than q, each shared by a group of neighbouring ones.

    `softcap` bounds scale · q·k alone, by `soft_capped`. `sinks` is a score per head that joins
    each row's softmax and has no value; the residual is centred over each query's valid keys.
    """
    context = _context(q, k, mask, is_causal, scale, bias, dropout, softcap, sinks)
    if v.shape[:3] != k.shape[:3]:
        raise ValueError(
            f"v must have k's batch, heads and tokens: {tuple(v.shape)}, {tuple(k.shape)}"
        )
    support, is_plain = Support(mask, is_causal, bias), softcap is None and sinks is None
    if is_plain and can_fuse_attention(q, v, context) and (term := residual.fused(q, k, support)):
        return fused_attention(q, k, v, context, term.score, term.points, term.maps)
    k, v = ungrouped(k, q), ungrouped(v, q)
    with full_precision(q, k) as (wide_q, wide_k):
        form = residual.form(wide_q, wide_k, support)
        if isinstance(form, Bilinear):
            if is_plain and context.scale:  # the term is divided by it
                return _by_sdpa(q, centred(q, k, context.scale), v, form, context)
            form = _as_pairwise(form, wide_q, wide_k)
        out = _by_blocks(wide_q, wide_k, v.to(wide_q.dtype), form, context)
    return out.to(result_dtype(q))


def attention_weights(
    q: Tensor,
    k: Tensor,
    residual: ScoreTerm,
    mask: Tensor | None = None,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    bias: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
) -> Tensor:
    """The (batch, heads, queries, keys) weights that `attention` averages the values with."""
    context = _context(q, k, mask, is_causal, scale, bias, 0.0, softcap, sinks)
    with full_precision(q, ungrouped(k, q)) as (wide_q, wide_k):
        return _weights(
            wide_q,
            wide_k,
            residual.form(wide_q, wide_k, Support(mask, is_causal, bias)),
            context,
            0,
        ).to(q.dtype)


def soft_capped(scores: Tensor, cap: float | None) -> Tensor:
    """cap · tanh(scores / cap)."""
    return scores if cap is None else cap * (scores / cap).tanh()


def _context(
    q: Tensor,
    k: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    bias: Tensor | None,
    dropout: float,
    softcap: float | None,
    sinks: Tensor | None,
) -> _Context:
    if not (q.dim() == k.dim() == 4 and q.shape[::3] == k.shape[::3]) or q.shape[1] % k.shape[1]:
        raise ValueError(
            "q and k must be (batch, heads, tokens, head_dim), equal except in tokens, or with "
            f"several of q's heads to each of k's; got {tuple(q.shape)} and {tuple(k.shape)}"
        )
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout must be in [0, 1); got {dropout}")
    if softcap is not None and not softcap > 0:
        raise ValueError(f"softcap must be positive; got {softcap}")
    if sinks is not None and sinks.shape != q.shape[1:2]:
        raise ValueError(f"sinks must hold one score per head; got shape {tuple(sinks.shape)}")
    shape = (*q.shape[:3], k.shape[2])
    return _Context(
        q.shape[-1] ** -0.5 if scale is None else scale,
        _four_axes("mask", mask, shape),
        _four_axes("bias", bias, shape),
        is_causal,
        dropout,
        softcap,
        sinks,
    )


def _four_axes(name: str, tensor: Tensor | None, shape: tuple[int, ...]) -> Tensor | None:
    if tensor is None:
        return None
    tensor = tensor[(None,) * (4 - tensor.dim())]
    if tensor.dim() > 4 or any(
        n not in (1, full) for n, full in zip(tensor.shape, shape, strict=True)
    ):
        raise ValueError(f"{name} of shape {tuple(tensor.shape)} does not broadcast to {shape}")
    return tensor


def _rows(tensor: Tensor | None, first: int, count: int) -> Tensor | None:
    return tensor if tensor is None or tensor.shape[2] == 1 else tensor[:, :, first : first + count]


def _visible(context: Context, q: Tensor, k: Tensor, first: int) -> Tensor | None:
    """The mask of the queries q, which start at row `first`, with causality written into it."""
    mask = _rows(context.mask, first, q.shape[2])
    if not context.is_causal:
        return mask
    causal = q.new_ones(1, 1, q.shape[2], k.shape[2], dtype=torch.bool).tril(first)
    return causal if mask is None else mask & causal


def _weights(q: Tensor, k: Tensor, form: Form, context: _Context, first: int) -> Tensor:
    scores, term = soft_capped((q * context.scale) @ k.mT, context.softcap), form.scores()
    bias, mask = _rows(context.bias, first, q.shape[2]), _visible(context, q, k, first)
    if context.sinks is not None:  # a form's constant per row would move weight to or from the sink
        term = centre(term.expand_as(scores), mask)
    scores = scores + term
    if bias is not None:
        scores = scores + bias
    if mask is not None:
        scores = scores.where(mask, -torch.inf)
    if context.sinks is not None:
        sinks = context.sinks.to(scores.dtype).view(-1, 1, 1).expand(*scores.shape[:3], 1)
        return torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]
    if mask is None and bias is None:
        return scores.softmax(-1)
    empty = scores.detach().amax(-1, keepdim=True) == -torch.inf
    return scores.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0)


def _as_pairwise(form: Bilinear, q: Tensor, k: Tensor) -> Pairwise:
    def scores(u: Tensor, _: Tensor) -> Tensor:
        return (form if form.u is None else replace(form, u=u)).scores()

    return Pairwise(q if form.u is None else form.u, k, q.new_ones(q.shape[1]), scores)


def _by_blocks(q: Tensor, k: Tensor, v: Tensor, form: Pairwise, context: _Context) -> Tensor:
    """Any form, a block of queries at a time. The backward pass recomputes each block."""

    def block(first: int, q: Tensor, u: Tensor) -> Tensor:
        with full_precision(q, k):
            weights = _weights(q, k, replace(form, u=u), context, first)
            return functional.dropout(weights, context.dropout) @ v

    rows = max(1, _BLOCK_PAIRS // max(1, k.shape[:3].numel()))
    if q.shape[2] <= rows:
        return block(0, q, form.u)
    blocks = enumerate(zip(q.split(rows, 2), form.u.split(rows, 2), strict=True))
    return torch.cat([checkpoint(block, n * rows, *b, use_reentrant=False) for n, b in blocks], 2)


def _by_sdpa(q: Tensor, k: Tensor, v: Tensor, form: Bilinear, context: Context) -> Tensor:
    """SDPA's fused kernels need q, k and v to be equally wide, and a bias with no gradient."""
    q, k = widen(q, k, form, context.scale, v.dtype)
    width, common = v.shape[-1], max(q.shape[-1], v.shape[-1])
    common += -common % 8 if q.is_cuda else 0
    q, k, v = (_widened(x, common) for x in (q, k, v))
    plain_causal = context.is_causal and context.mask is None and context.bias is None
    mask = None if plain_causal else _visible(context, q, k, 0)
    if context.bias is not None:
        bias = context.bias.to(q.dtype)
        mask = bias if mask is None else bias.where(mask, -torch.inf)
    empty = None
    if mask is not None and q.is_cuda:  # cuDNN's kernel gives a row with no valid key a mean
        empty = ~(mask if mask.dtype == torch.bool else mask > -torch.inf).any(-1, keepdim=True)
        mask = mask.masked_fill(empty, True)
    out = functional.scaled_dot_product_attention(
        q, k, v, mask, context.dropout, plain_causal, scale=context.scale
    )
    out = out if empty is None else out.masked_fill(empty, 0)
    return out if common == width else out.split([width, common - width], -1)[0]


def _widened(x: Tensor, width: int) -> Tensor:
    missing = width - x.shape[-1]
    return torch.cat([x, x.new_zeros(*x.shape[:-1], missing)], -1) if missing else x
