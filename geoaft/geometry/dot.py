"""g(u, v) = u · v"""

from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import each
from geoaft.geometry.vectors import total
from geoaft.kernels.formula import Formula, Score


@Formula
def dot(u: Tensor, v: Tensor) -> Tensor:
    return total(u * v)


class Dot(Family):
    def score_formula(self) -> Score:
        return dot.of()

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        return Bilinear(u * each(weight), v)
