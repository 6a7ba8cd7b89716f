"""g(u, v) = −‖u − v‖₂, from differences: the root of a Gram form loses half its digits near 0."""

from torch import Tensor

from geoaft.geometry.minkowski import Minkowski
from geoaft.geometry.squared_l2 import euclidean_metric


class L2(Minkowski):
    def exponent(self, like: Tensor) -> Tensor:
        return like.new_full((like.shape[1],), 2)

    def metric(self, query_projection: Tensor, key_projection: Tensor) -> Tensor:
        return euclidean_metric(query_projection, key_projection)
