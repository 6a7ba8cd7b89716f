"""g(u, v) = u · v / (‖u‖ ‖v‖)"""

from torch import Tensor

from geoaft.geometry.dot import Dot, dot
from geoaft.geometry.forms import Form
from geoaft.geometry.vectors import direction
from geoaft.kernels.formula import Formula, Score


@Formula
def cosine(u: Tensor, v: Tensor) -> Tensor:
    return dot(direction(u), direction(v))


class Cosine(Dot):
    def score_formula(self) -> Score:
        return cosine.of()

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        return super().form(direction(u), direction(v), weight)
