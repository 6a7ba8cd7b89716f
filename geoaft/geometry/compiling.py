"""The exact compiler: from a geometry to a conventional scorer with the same attention."""

import torch
from torch import Tensor

from geoaft.geometry.forms import Bilinear
from geoaft.geometry.heads import linear
from geoaft.geometry.support import Support
from geoaft.geometry.term import ScoreTerm, full_precision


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
    stock attention. This is how `attention` itself runs such a residual. A residual that has no
    exact compiler raises ValueError.
    """
    with full_precision(q, k) as (wide_q, wide_k):
        form = residual.form(wide_q, wide_k, Support(mask, is_causal))
        if not isinstance(form, Bilinear):
            raise ValueError(
                "this geometry is not a dot product of finitely many features, so it has no exact "
                "compiler; fit the `containment` method to approximate it"
            )
        return widen(q, k, form, q.shape[-1] ** -0.5 if scale is None else scale)


def widen(q: Tensor, k: Tensor, form: Bilinear, scale: float) -> tuple[Tensor, Tensor]:
    """Features that are linear in k fold into q. Others, and the key bias, take extra columns."""
    queries, keys = [q], [k]
    if form.u is not None and form.key_map is not None:
        queries = [q + linear(form.u, form.key_map.mT / scale)]
    elif form.u is not None and form.v is not None:
        queries.append(form.u / scale)
        keys.append(form.v)
    if form.key_bias is not None:
        queries.append(q.new_ones(*q.shape[:3], 1))
        keys.append(form.key_bias.unsqueeze(-1) / scale)
    return _joined(queries, q.dtype), _joined(keys, k.dtype)


def _joined(parts: list[Tensor], dtype: torch.dtype) -> Tensor:
    parts = [part.to(dtype) for part in parts]
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]
