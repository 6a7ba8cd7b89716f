"""The exact compiler: from a geometry to a conventional scorer with the same attention."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from geoaft.geometry.forms import Bilinear
from geoaft.geometry.heads import linear
from geoaft.geometry.support import Support
from geoaft.geometry.term import ScoreTerm, full_precision
from geoaft.kernels.fused import result_dtype

Columns = Iterator[tuple[Tensor, Tensor]]
"""Blocks of q′, each with its block of k′."""
_COARSE_UNIT = 1024.0  # so that a key bias past float16's largest number still fits


def compile_scores(
    q: Tensor,
    k: Tensor,
    residual: ScoreTerm,
    mask: Tensor | None = None,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """q′ and k′, for which scale · q′·k′ is the adapted score up to a constant per row.

    `scale` is 1/√head_dim by default; pass that same number, not one for the new width, to any
    stock attention. A residual that has no exact compiler raises ValueError.
    In half precision and under autocast, q′ and k′ are wider.
    """
    dtype = result_dtype(q)
    with full_precision(q, k) as (wide_q, wide_k):
        form = residual.form(wide_q, wide_k, Support(mask, is_causal))
        if not isinstance(form, Bilinear):
            raise ValueError(
                "this geometry is not a dot product of finitely many features, so it has no exact "
                "compiler; fit the `containment` method to approximate it"
            )
        return widen(q, k, form, q.shape[-1] ** -0.5 if scale is None else scale, dtype)


def widen(
    q: Tensor, k: Tensor, form: Bilinear, scale: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """q′ and k′ in `dtype`: q and k, with the form folded into q or in extra columns."""
    columns = _columns if dtype.itemsize >= 4 else partial(_half_columns, dtype=dtype)
    queries, keys = zip(*columns(q, k, form, scale), strict=True)
    return _joined(queries, dtype), _joined(keys, dtype)


def _columns(q: Tensor, k: Tensor, form: Bilinear, scale: float) -> Columns:
    """Features that are linear in k fold into q. Others, and the key bias, take extra columns."""
    yield _folded(q, form, scale), k
    if form.u is not None and form.v is not None and form.key_map is None:
        yield form.u / scale, form.v
    if form.key_bias is not None:
        yield q.new_ones(*q.shape[:3], 1), form.key_bias.unsqueeze(-1) / scale


def _half_columns(
    q: Tensor, k: Tensor, form: Bilinear, scale: float, dtype: torch.dtype
) -> Columns:
    """Each number is a sum of half-precision ones, which attention kernels add up in float32.

    Where keys share an offset, 2u·v and ‖v‖² are large and nearly equal from key to key. Rounding
    them once would lose the differences, which are all that softmax sees.
    """
    if form.u is None or form.v is None:
        yield q, k
    elif form.key_map is not None and k.dtype == dtype and k.shape[-1] <= 3 * form.v.shape[-1]:
        yield from ((part, k) for part in _split(_folded(q, form, scale), dtype))
    else:
        (u, u_rest), (v, v_rest) = _split(form.u / scale, dtype), _split(form.v, dtype)
        yield from ((q, k), (u, v), (u, v_rest), (u_rest, v))
    if form.key_bias is not None:
        ones, bias = q.new_ones(*q.shape[:3], 1), form.key_bias.unsqueeze(-1) / scale
        coarse = (bias.detach() / _COARSE_UNIT).to(dtype)
        yield ones * _COARSE_UNIT, coarse
        yield from ((ones, part) for part in _split(bias - coarse.float() * _COARSE_UNIT, dtype))


def _folded(q: Tensor, form: Bilinear, scale: float) -> Tensor:
    if form.u is None or form.key_map is None:
        return q
    return q + linear(form.u, form.key_map.mT / scale)


def _split(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """x rounded, which takes the whole gradient, and what the rounding lost."""
    rounded = x.to(dtype)
    return rounded, (x.detach() - rounded.detach()).to(dtype)


def _joined(parts: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    parts = [part.to(dtype) for part in parts]
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]
