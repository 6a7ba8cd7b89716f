"""Compressing frozen features to a latent dimension."""

from typing import NamedTuple

import torch
from torch import Tensor


class Compression(NamedTuple):
    mean: Tensor
    axes: Tensor  # (width, latent dimension)

    @classmethod
    def fit(cls, train: Tensor, dim: int | None, centre: bool = True) -> Compression:
        """PCA of training features, scaled so that a latent coordinate has mean square 1."""
        mean = train.mean(0) * centre
        axes = torch.linalg.svd(train - mean, full_matrices=False).Vh[:dim]
        # An axis's sign is arbitrary, and LAPACK builds choose differently.
        axes = axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()
        return cls(mean, axes.T / ((train - mean) @ axes.T).square().mean().sqrt())

    def __call__(self, features: Tensor) -> Tensor:
        return ((features - self.mean) @ self.axes).float()
