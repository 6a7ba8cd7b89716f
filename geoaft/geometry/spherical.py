"""g(u, v) = −(geodesic distance between exp₀(u) and exp₀(v) on a sphere of curvature κ)"""

import torch
from torch import Tensor

from geoaft.geometry.curved import Curved
from geoaft.geometry.vectors import direction, length
from geoaft.kernels.formula import Formula, Score


@Formula
def spherical(u: Tensor, v: Tensor, log_curvature: Tensor) -> Tensor:
    """The angle between unit x and y is 2·atan2(‖x − y‖, ‖x + y‖), which arccos(x·y) is too, but
    with half the digits and an infinite slope where the points meet or oppose.
    """
    inverse_radius = (log_curvature / 2).exp()
    x, y = (_from_the_pole(w * inverse_radius) for w in (u, v))
    return torch.atan2(length(x - y), length(x + y)) * (-2 / inverse_radius)


def _from_the_pole(tangent: Tensor) -> Tensor:
    angle = length(tangent)
    return torch.cat([angle.cos(), angle.sin() * direction(tangent)], -1)


class Spherical(Curved):
    teacher_defaults = {"curvature": 2.0}  # noqa: RUF012

    def score_formula(self) -> Score:
        return spherical.of(self.log_curvature)
