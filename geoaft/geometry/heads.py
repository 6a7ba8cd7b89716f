"""Tensor algebra on (batch, heads, tokens, width), where each head has its own parameters.

Heads never mix. That is what lets a study train many fits at once, each as one head.
"""

import torch
from torch import Tensor

from geoaft.kernels.formula import for_heads as for_heads


def each(values: Tensor) -> Tensor:
    """Shape one value per head so that it broadcasts over (batch, heads, rows, columns)."""
    return values.view(-1, 1, 1)


def ungrouped(x: Tensor, q: Tensor) -> Tensor:
    """Keys or values with a head for each of q's, where neighbouring heads share one."""
    return x if x.shape[1] == q.shape[1] else x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def magnitude(gate: Tensor) -> Tensor:
    """|gate|. Unlike abs, it has gradient 1 at 0, so a gate that starts closed can open."""
    return gate.where(gate >= 0, -gate)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """W_h x for x (batch, heads, tokens, inputs) and W (heads, outputs, inputs)."""
    batch, heads, tokens, inputs = x.shape
    if x.is_cuda and heads > 1:  # W's gradient then splits over the batch, and fills the GPU
        return (weight @ x.mT).mT if weight.shape[1] < inputs else x @ weight.mT
    rows = x.transpose(0, 1).reshape(heads, batch * tokens, inputs)
    if weight.shape[1] < inputs:  # BLAS is twice as fast with the long side innermost
        return torch.bmm(weight, rows.mT).view(*weight.shape[:2], batch, tokens).permute(2, 0, 3, 1)
    return torch.bmm(rows, weight.mT).view(heads, batch, tokens, weight.shape[1]).transpose(0, 1)


def projected(q: Tensor, k: Tensor, maps: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    return linear(q, maps[0]), linear(k, maps[1])


def pair_dot(u: Tensor, v: Tensor) -> Tensor:
    """u_i · v_j, as (batch, heads, queries, keys). Heads lead in memory, as after `linear`."""
    return (u.transpose(0, 1) @ v.permute(1, 0, 3, 2)).transpose(0, 1)


def squared_norm(x: Tensor) -> Tensor:
    return (x * x).sum(-1)


def squared_distance(u: Tensor, v: Tensor) -> Tensor:
    """‖u_i − v_j‖² from the Gram terms."""
    gram = squared_norm(u).unsqueeze(-1) + squared_norm(v).unsqueeze(-2) - pair_dot(2 * u, v)
    return gram.clamp(min=0)


def centre(scores: Tensor, mask: Tensor | None = None) -> Tensor:
    """Subtract each row's mean over the keys that it may attend to. Other entries become 0."""
    if mask is None:
        return scores - scores.mean(-1, keepdim=True)
    mask = mask.expand_as(scores)
    mean = scores.where(mask, 0).sum(-1, keepdim=True) / mask.sum(-1, keepdim=True).clamp(min=1)
    return (scores - mean).where(mask, 0)


def centred_sd(scores: Tensor, mask: Tensor | None = None) -> Tensor:
    """The standard deviation of centred scores on valid pairs, per head."""
    squares = centre(scores, mask).square()
    if mask is None:
        return squares.mean((0, 2, 3)).sqrt()
    return (squares.sum((0, 2, 3)) / mask.expand_as(scores).sum((0, 2, 3)).clamp(min=1)).sqrt()


def valid_rms(keys: Tensor, mask: Tensor | None) -> Tensor:
    """Each head's root-mean-square coordinate, over keys that some query may see; 1 if it is 0."""
    squares = keys.square().mean(-1)
    seen = torch.ones_like(squares, dtype=torch.bool)
    if mask is not None:
        seen &= mask[(None,) * (4 - mask.dim())].any(2)
    rms = (squares.where(seen, 0).sum((0, 2)) / seen.sum((0, 2))).sqrt()
    return rms.where(rms > 0, 1)


def orthonormal(heads: int, rows: int, columns: int, generator: torch.Generator | None) -> Tensor:
    """A random (rows, columns) matrix per head, orthonormal along its shorter side."""
    matrices = torch.empty(heads, rows, columns)
    for matrix in matrices:
        torch.nn.init.orthogonal_(matrix, generator=generator)
    return matrices
