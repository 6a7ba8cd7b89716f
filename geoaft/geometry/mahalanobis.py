"""g(u, v) = −(u − v)ᵀ M (u − v), with M = LᵀL: squared L2 between Lu and Lv."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.forms import Form
from geoaft.geometry.heads import for_heads, linear
from geoaft.geometry.squared_l2 import SquaredL2
from geoaft.options import Options, Start


class Mahalanobis(SquaredL2):
    class Settings(Options):
        condition: Annotated[float, Start, Field(ge=1, le=1e6)] = 1.0
        """The ratio of M's largest eigenvalue to its smallest, at the start."""

    teacher_defaults = {"condition": 16.0}  # noqa: RUF012

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        diagonal = settings.condition ** torch.linspace(0, -0.5, dim)
        self.factor = nn.Parameter(torch.diag(diagonal).repeat(heads, 1, 1))

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return super().forward(*self._whiten(u, v))

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        return super().form(*self._whiten(u, v), weight)

    def metric(self, query_projection: Tensor, key_projection: Tensor) -> Tensor:
        return super().metric(self.factor @ query_projection, self.factor @ key_projection)

    def _whiten(self, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        factor = for_heads(self.factor, u)
        return linear(u, factor), linear(v, factor)
