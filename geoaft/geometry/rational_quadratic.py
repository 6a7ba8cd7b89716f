"""g(u, v) = (1 + ‖u − v‖² / (2aℓ²))^(−a)"""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.family import Family
from geoaft.geometry.squared_l2 import euclidean_metric
from geoaft.geometry.vectors import squared_length
from geoaft.kernels.formula import Formula, Score
from geoaft.options import Options, Start


@Formula
def rational_quadratic(u: Tensor, v: Tensor, log_a: Tensor, log_length: Tensor) -> Tensor:
    a = log_a.exp()
    return (1 + squared_length(u - v) / (2 * a * (2 * log_length).exp())).pow(-a)


class RationalQuadratic(Family):
    class Settings(Options):
        a: Annotated[float, Start, Field(gt=0)] = 1.0
        """The tail's shape at the start. A large a gives a Gaussian."""
        length: Annotated[float, Start, Field(gt=0)] = 1.0
        """ℓ at the start."""

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        self.log_a = nn.Parameter(torch.full((heads,), math.log(settings.a)))
        self.log_length = nn.Parameter(torch.full((heads,), math.log(settings.length)))

    def score_formula(self) -> Score:
        return rational_quadratic.of(self.log_a, self.log_length)

    def metric(self, query_projection: Tensor, key_projection: Tensor) -> Tensor:
        return euclidean_metric(query_projection, key_projection)
