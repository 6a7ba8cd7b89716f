"""g(u, v) = −√(w₁d₁² + w₂d₂² + w₃d₃²), in a hyperbolic × spherical × flat product."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.geometry.curved import Curved
from geoaft.geometry.family import Family
from geoaft.geometry.hyperbolic import Hyperbolic, hyperbolic
from geoaft.geometry.spherical import Spherical, spherical
from geoaft.geometry.vectors import root, squared_length, total
from geoaft.kernels.formula import Formula, Score


@Formula
def mixed_curvature(
    u: Tensor, v: Tensor, log_hyperbolic: Tensor, log_spherical: Tensor, log_weights: Tensor
) -> Tensor:
    first, second, (x, y) = zip(u.tensor_split(3, -1), v.tensor_split(3, -1), strict=True)
    curved = (hyperbolic(*first, log_hyperbolic), spherical(*second, log_spherical))
    squares = torch.cat([*(part.square() for part in curved), squared_length(x - y)], -1)
    return -root(total(log_weights.exp() * squares))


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

    def score_formula(self) -> Score:
        curvatures = (self.hyperbolic.log_curvature, self.spherical.log_curvature)
        return mixed_curvature.of(*curvatures, self.log_weights)

    def identifiable(self, u: Tensor) -> dict[str, Tensor]:
        first, second, _ = u.tensor_split(3, -1)
        return {
            "hyperbolic_curvature": self.hyperbolic.identifiable(first)["curvature"],
            "spherical_curvature": self.spherical.identifiable(second)["curvature"],
        }
