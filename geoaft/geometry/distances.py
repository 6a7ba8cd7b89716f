"""Pieces of distances that stay exact, with finite gradients, where points coincide."""

import torch
from torch import Tensor

from geoaft.geometry.heads import squared_norm
from geoaft.kernels.dispatch import lp_distance_for


def norm_distance(u: Tensor, v: Tensor, p: int) -> Tensor:
    """‖u_i − v_j‖_p for a p of 1 or 2, from differences and not from Gram terms."""
    if fused := lp_distance_for(u):
        return fused(u, v, u.new_full((u.shape[1],), p))
    return torch.cdist(u, v, p, "donot_use_mm_for_euclid_dist")


def root(x: Tensor) -> Tensor:
    """√x, with gradient 0 at 0."""
    zero = x == 0
    return x.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def length(x: Tensor) -> Tensor:
    """‖x‖, as (..., 1)."""
    return root(squared_norm(x).unsqueeze(-1))


def direction(x: Tensor) -> Tensor:
    """x / ‖x‖. The origin stays where it is, with a gradient of ordinary size."""
    squared = squared_norm(x).unsqueeze(-1)
    return x * squared.where(squared > 1e-24, 1).rsqrt()
