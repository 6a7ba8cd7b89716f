"""g(u, v) = −‖u − v‖₁"""

from torch import Tensor

from geoaft.geometry.minkowski import Minkowski


class L1(Minkowski):
    def exponent(self, like: Tensor) -> Tensor:
        return like.new_full((like.shape[1],), 1)
