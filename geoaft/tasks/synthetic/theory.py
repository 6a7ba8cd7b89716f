"""What kind of change a trained scorer made, measured in float64. Results are per head."""

from copy import deepcopy

import torch
from torch import Tensor

from geoaft.geometry.attention import attention
from geoaft.geometry.forms import Bilinear
from geoaft.geometry.heads import centre, each, orthonormal
from geoaft.geometry.residual import GeometryResidual
from geoaft.methods.scorer import Scorer, base_scores

QUERIES, LINE_POINTS = 64, 32
MAX_HEAD_DIM = 32
"""Past this, a key-quadratic bias has too many terms to be told from any other on a sample."""
_RANK_TOLERANCE = 1e-9


def examine(model: Scorer, q: Tensor, k: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
    """q and k are held-out sequences. Other points are drawn here, the same for every head."""
    model, q, k = deepcopy(model).double(), q.double(), k.double()
    heads, dim = q.shape[1], q.shape[3]

    def change(queries: Tensor, keys: Tensor) -> Tensor:
        queries, keys = (points.expand(1, heads, -1, -1) for points in (queries, keys))
        return centre(model.change(queries, keys))[0].nan_to_num(0, 0, 0)

    queries, keys, (along,) = (
        torch.randn(count, dim, generator=generator).double() for count in (QUERIES, 2 * dim**2, 1)
    )
    queries -= queries.mean(0)  # so that a key bias is orthogonal to every bilinear score
    sampled, line = change(queries, keys), torch.linspace(-1, 1, LINE_POINTS).outer(along)
    return {
        **_containment(sampled, queries, keys),
        "change_rank": torch.linalg.matrix_rank(sampled, rtol=_RANK_TOLERANCE),
        "line_rank": torch.linalg.matrix_rank(change(line, line), rtol=_RANK_TOLERANCE),
        **_compiled(model, q, k),
        **_value_path(model, q, k, generator),
    }


def _containment(change: Tensor, queries: Tensor, keys: Tensor) -> dict[str, Tensor]:
    """The share of the change's norm that the best qᵀAk, and the best qᵀAk + kᵀNk, leave over."""
    rows, columns = torch.triu_indices(keys.shape[1], keys.shape[1])
    on_queries, on_keys, on_squares = (
        torch.linalg.qr(x - x.mean(0)).Q for x in (queries, keys, keys[:, rows] * keys[:, columns])
    )
    left = change - on_queries @ (on_queries.T @ change @ on_keys) @ on_keys.T
    bias = change.mean(1, keepdim=True) @ on_squares @ on_squares.T
    return {
        "beyond_bilinear": _share(left, change).sqrt(),
        "beyond_key_bias": _share(left - bias, change).sqrt(),
    }


def _compiled(model: Scorer, q: Tensor, k: Tensor) -> dict[str, Tensor]:
    """For a geometry with a compiler: the largest gap from the plain formula's attention."""
    term = model.term
    if not isinstance(term, GeometryResidual) or not isinstance(form := term.form(q, k), Bilinear):
        return {}
    assert form.v is not None
    plain = base_scores(q, k) + term.unit_scores(q, k) * each(term.weight(q))
    identity = torch.eye(k.shape[2], dtype=k.dtype).expand(*k.shape[:3], -1)
    gaps = attention(q, k, identity, term) - plain.softmax(-1)
    width = form.v.shape[-1] + (form.key_bias is not None)
    return {
        "compile_error": gaps.abs().amax((0, 2, 3)),
        "compiled_width": torch.full((q.shape[1],), width),
    }


def _value_path(
    model: Scorer, q: Tensor, k: Tensor, generator: torch.Generator
) -> dict[str, Tensor]:
    """Values are linear in the key's token, as in a Transformer.

    `value_share`: the share of the squared change in attention that reaches the output through
    values a quarter as wide as the head.
    `beyond_values`: the share of the squared change in output, through full-width values, that no
    retrained value and output map gives under the base's attention.
    """
    base = base_scores(q, k)
    before, after = base.softmax(-1), (base + model.change(q, k)).softmax(-1).nan_to_num(0)
    narrow = orthonormal(1, k.shape[-1], max(1, k.shape[-1] // 4), generator)[0].double()
    carried = (after - before) @ torch.linalg.qr(k @ narrow - (k @ narrow).mean(2, True)).Q
    old, new = ((weights @ k).transpose(0, 1).flatten(1, 2) for weights in (before, after))
    basis, moved = torch.linalg.qr(old).Q, new - old
    return {
        "value_share": _share(carried.transpose(0, 1), (after - before).transpose(0, 1)),
        "beyond_values": _share(moved - basis @ (basis.mT @ moved), moved),
    }


def _share(part: Tensor, whole: Tensor) -> Tensor:
    """Of squared norms, per leading index. No change at all leaves nothing over."""
    part, whole = (x.flatten(1).square().sum(1) for x in (part, whole))
    return part / whole.where(whole > 0, 1)
