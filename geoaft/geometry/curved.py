"""What the spaces of constant curvature share."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.family import Family
from geoaft.geometry.heads import for_heads, squared_norm
from geoaft.options import Options, Start


class Curved(Family):
    """Distances between exp₀(u) and exp₀(v). As the curvature vanishes they become ‖u − v‖."""

    class Settings(Options):
        curvature: Annotated[float, Start, Field(ge=1e-4, le=100)] = 1.0
        """|κ| · mean‖u‖² at the start. κ alone trades against the size of the projections."""

    needs_unit_scale = True

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        self.log_curvature = nn.Parameter(torch.full((heads,), math.log(settings.curvature / dim)))

    def identifiable(self, u: Tensor) -> dict[str, Tensor]:
        return {"curvature": for_heads(self.log_curvature, u).exp() * squared_norm(u).mean((0, 2))}
