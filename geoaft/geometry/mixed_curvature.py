"""g(u, v) = −√(w₁d₁² + w₂d₂² + w₃d₃²), in a hyperbolic × spherical × flat product."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.geometry.curved import Curved
from geoaft.geometry.distances import norm_distance, root
from geoaft.geometry.family import Family
from geoaft.geometry.heads import each, for_heads
from geoaft.geometry.hyperbolic import Hyperbolic
from geoaft.geometry.spherical import Spherical


class MixedCurvature(Family):
    """Each factor takes a third of the coordinates. Any that are left over go to the first."""

    class Settings(Curved.Settings):
        hold: Annotated[float, Field(ge=0, le=1)] = 0.5
        """The share of a study's steps for which curvatures and weights stay at their start.

        Free from the first step, they flatten before the projections have found each factor.
        """

    teacher_defaults = {"curvature": 2.0}  # noqa: RUF012
    needs_unit_scale = True

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        if dim < 3:
            raise InputError(
                f"mixed_curvature has three factors, so needs 3 or more; got {dim}", "dim"
            )
        super().__init__(heads, dim, settings)
        sizes = [len(part) for part in torch.arange(dim).tensor_split(3)]
        self.hyperbolic = Hyperbolic(heads, sizes[0], settings)
        self.spherical = Spherical(heads, sizes[1], settings)
        self.log_weights = nn.Parameter(torch.zeros(heads, 3))
        self.held = {"log_weights": settings.hold}
        self.hyperbolic.held = self.spherical.held = {"log_curvature": settings.hold}

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        first, second, third = zip(u.tensor_split(3, -1), v.tensor_split(3, -1), strict=True)
        parts = (self.hyperbolic(*first), self.spherical(*second), norm_distance(*third, 2))
        weights = for_heads(self.log_weights, u).exp().unbind(-1)
        a, b, c = (part.square() * each(w) for part, w in zip(parts, weights, strict=True))
        return -root(a + b + c)

    def identifiable(self, u: Tensor) -> dict[str, Tensor]:
        first, second, _ = u.tensor_split(3, -1)
        return {
            "hyperbolic_curvature": self.hyperbolic.identifiable(first)["curvature"],
            "spherical_curvature": self.spherical.identifiable(second)["curvature"],
        }
