"""g(u, v) = −‖u − v‖₂, from differences: the root of a Gram form loses half its digits near 0."""

from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.squared_l2 import euclidean_metric
from geoaft.geometry.vectors import by_largest, length
from geoaft.kernels.formula import Formula, Score


@Formula
def l2(u: Tensor, v: Tensor) -> Tensor:
    largest, gaps = by_largest(u - v)
    return -largest * length(gaps)


class L2(Family):
    def score_formula(self) -> Score:
        return l2.of()

    def metric(self, query_projection: Tensor, key_projection: Tensor) -> Tensor:
        return euclidean_metric(query_projection, key_projection)
