"""g(u, v) = u · v"""

from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import each, pair_dot


class Dot(Family):
    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return pair_dot(u, v)

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        return Bilinear(u * each(weight), v)
