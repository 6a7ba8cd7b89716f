"""g(u, v) = −‖u − v‖₁"""

from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.vectors import total
from geoaft.kernels.formula import Formula, Score


@Formula
def l1(u: Tensor, v: Tensor) -> Tensor:
    return -total((u - v).abs())


class L1(Family):
    def score_formula(self) -> Score:
        return l1.of()
