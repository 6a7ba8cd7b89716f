"""g(u, v) = −(geodesic distance between exp₀(u) and exp₀(v) on a sphere of curvature κ)"""

import torch
from torch import Tensor

from geoaft.geometry.curved import Curved
from geoaft.geometry.distances import direction, length, norm_distance


class Spherical(Curved):
    teacher_defaults = {"curvature": 2.0}  # noqa: RUF012

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        """The angle between unit x and y is 2·atan2(‖x − y‖, ‖x + y‖), which arccos(x·y) is too,
        but with half the digits and an infinite slope where the points meet or oppose.
        """
        inverse_radius = self.curvature(u).sqrt()
        x, y = (_from_the_pole(w * inverse_radius) for w in (u, v))
        return torch.atan2(norm_distance(x, y, 2), norm_distance(x, -y, 2)) * (-2 / inverse_radius)


def _from_the_pole(tangent: Tensor) -> Tensor:
    angle = length(tangent)
    return torch.cat([angle.cos(), angle.sin() * direction(tangent)], -1)
