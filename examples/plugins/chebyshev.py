"""A family: g(u, v) = −maxᵢ wᵢ |uᵢ − vᵢ|, with a learned positive weight for each coordinate."""

import torch
from torch import Tensor, nn

from geoaft import plugins
from geoaft.geometry.family import Family
from geoaft.geometry.heads import for_heads
from geoaft.options import Options


@plugins.register("family", "chebyshev")
class Chebyshev(Family):
    class Settings(Options):
        weighted: bool = True

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        self.log_weight = nn.Parameter(torch.zeros(heads, 1, 1, dim)) if settings.weighted else None

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        gaps = (u.unsqueeze(-2) - v.unsqueeze(-3)).abs()  # (batch, heads, queries, keys, dim)
        if self.log_weight is not None:
            gaps = gaps * for_heads(self.log_weight, u).exp()
        return -gaps.amax(-1)
