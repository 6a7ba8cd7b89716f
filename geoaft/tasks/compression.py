"""Compressing frozen features to a latent dimension."""

import torch
from torch import Tensor


class Compression:
    """PCA fitted on training features, scaled so that a latent coordinate has mean square 1."""

    def __init__(self, train: Tensor, dim: int | None) -> None:
        self.mean = train.mean(0)
        axes = torch.linalg.svd(train - self.mean, full_matrices=False).Vh[:dim]
        # An axis's sign is arbitrary, and LAPACK builds choose differently.
        axes = axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()
        self.axes = axes.T / ((train - self.mean) @ axes.T).square().mean().sqrt()

    def __call__(self, features: Tensor) -> Tensor:
        latent: Tensor = (features - self.mean) @ self.axes
        return latent.float()
