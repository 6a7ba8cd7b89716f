"""g(u, v) = −(u − v)ᵀ M (u − v), with M = LᵀL: squared L2 between Lu and Lv."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import each, for_heads, linear, squared_norm
from geoaft.geometry.squared_l2 import SquaredL2, squared_l2
from geoaft.geometry.vectors import times
from geoaft.kernels.formula import Formula, Score
from geoaft.options import Options, Start


@Formula
def mahalanobis(u: Tensor, v: Tensor, factor: Tensor) -> Tensor:
    return squared_l2(times(factor, u), times(factor, v))


class Mahalanobis(SquaredL2):
    class Settings(Options):
        condition: Annotated[float, Start, Field(ge=1, le=1e6)] = 1.0
        """The ratio of M's largest eigenvalue to its smallest, at the start."""

    teacher_defaults = {"condition": 16.0}  # noqa: RUF012

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        diagonal = settings.condition ** torch.linspace(0, -0.5, dim)
        self.factor = nn.Parameter(torch.diag(diagonal).repeat(heads, 1, 1))

    def score_formula(self) -> Score:
        return mahalanobis.of(self.factor)

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        """2uᵀMv − vᵀMv, since −uᵀMu is a row constant."""
        factor = for_heads(self.factor, u)
        bias = squared_norm(linear(v, factor)) * -weight.unsqueeze(-1)
        return Bilinear(linear(u, factor.mT @ factor * each(2 * weight)), v, bias)

    def metric(self, query_projection: Tensor, key_projection: Tensor) -> Tensor:
        return super().metric(self.factor @ query_projection, self.factor @ key_projection)
