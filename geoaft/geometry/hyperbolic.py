"""g(u, v) = −(geodesic distance between exp₀(u) and exp₀(v) in a space of curvature −κ)"""

from torch import Tensor

from geoaft.geometry.curved import Curved
from geoaft.geometry.distances import direction, length, norm_distance, root

MAX_RADIUS = 20
"""√κ‖u‖ is cut off here, so that no intermediate leaves float32's range."""


class Hyperbolic(Curved):
    teacher_defaults = {"curvature": 4.0}  # noqa: RUF012

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return -distance(u, v, self.curvature(u))


def distance(u: Tensor, v: Tensor, curvature: Tensor) -> Tensor:
    """sinh²(d/2) = sinh²((a − b)/2) + sinh a · sinh b · ‖û − v̂‖²/4, at radii a and b.

    Every term is positive, so nothing cancels as it does inside arcosh. `curvature` is per head,
    or per query as (batch, heads, queries, 1).
    """
    inverse_radius = curvature.sqrt()
    a, b = ((inverse_radius * r).clamp(max=MAX_RADIUS) for r in (length(u), length(v).mT))
    chord = norm_distance(direction(u), direction(v), 2)
    squared = _sinh(a / 2 - b / 2).square() + (_sinh(a) / 4) * _sinh(b) * chord.square()
    return _asinh_of_root(squared) * (2 / inverse_radius)


# torch's own sinh and asinh are not vectorised on the CPU, and would take most of the time.
def _sinh(x: Tensor) -> Tensor:
    return (x.expm1() - (-x).expm1()) / 2


def _asinh_of_root(squared: Tensor) -> Tensor:
    return (root(squared) + squared / (1 + (1 + squared).sqrt())).log1p()
