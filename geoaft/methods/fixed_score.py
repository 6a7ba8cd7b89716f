"""`fixed_score`: what people use on embeddings when they train nothing."""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from geoaft.geometry.heads import each, linear, pair_dot, squared_norm
from geoaft.methods.method import Method, Part

ScoreName = Literal["dot", "cosine", "euclidean", "lda", "key_prior"]


class FixedScore(Method):
    needs: ClassVar[Part | None] = "the score of frozen features"

    score: ScoreName = "cosine"


class BaseScore(nn.Module):
    """sharpness · (q·k or cos(q, k) or −‖q − k‖²/2) + prior, on whitened q and k.

    One formula holds every fixed score, so that fits which chose different ones can be stacked.
    """

    whitening: Tensor  # (fits, d, d)
    is_cosine: Tensor
    is_distance: Tensor
    sharpness: Tensor
    prior: Tensor  # (fits, keys), or (fits, 1) where each split has its own keys

    def __init__(self, name: ScoreName, dim: int, keys: int) -> None:
        super().__init__()
        is_distance = name not in ("dot", "cosine")
        self.register_buffer("whitening", torch.eye(dim)[None])
        self.register_buffer("is_cosine", torch.tensor([float(name == "cosine")]))
        self.register_buffer("is_distance", torch.tensor([float(is_distance)]))
        self.register_buffer("sharpness", torch.ones(1))
        self.register_buffer("prior", torch.zeros(1, keys))

    def whiten(self, x: Tensor) -> Tensor:
        return linear(x, self.whitening)

    def forward(self, q: Tensor, k: Tensor) -> Tensor:
        """Up to a row constant, for q and k that are already whitened."""
        sharpness = self.sharpness.unsqueeze(-1)
        bias = self.prior - sharpness * self.is_distance.unsqueeze(-1) * squared_norm(k) / 2
        q, k = (x * self._scale(x).unsqueeze(-1) for x in (q, k))
        return pair_dot(q, k * each(self.sharpness)) + bias.unsqueeze(-2)

    def _scale(self, x: Tensor) -> Tensor:
        inverse_length = squared_norm(x).clamp(min=1e-12).rsqrt()
        return inverse_length.where(self.is_cosine.unsqueeze(-1) > 0, 1)
