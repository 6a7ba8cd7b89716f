"""g(u, v) = u · v / (‖u‖ ‖v‖)"""

from torch import Tensor

from geoaft.geometry.dot import Dot
from geoaft.geometry.forms import Form
from geoaft.geometry.heads import squared_norm


class Cosine(Dot):
    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return super().forward(_unit(u), _unit(v))

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        return super().form(_unit(u), _unit(v), weight)


def _unit(x: Tensor) -> Tensor:
    """x / ‖x‖. The origin stays where it is, with a gradient of ordinary size."""
    squared = squared_norm(x).unsqueeze(-1)
    return x * squared.where(squared > 1e-24, 1).rsqrt()
