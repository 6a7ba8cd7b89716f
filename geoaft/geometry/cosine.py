"""g(u, v) = u · v / (‖u‖ ‖v‖)"""

from torch import Tensor

from geoaft.geometry.distances import direction
from geoaft.geometry.dot import Dot
from geoaft.geometry.forms import Form


class Cosine(Dot):
    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return super().forward(direction(u), direction(v))

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        return super().form(direction(u), direction(v), weight)
