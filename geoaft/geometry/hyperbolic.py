"""g(u, v) = −(geodesic distance between exp₀(u) and exp₀(v) in a space of curvature −κ)"""

from torch import Tensor

from geoaft.geometry.curved import Curved
from geoaft.geometry.vectors import direction, length, root, squared_length
from geoaft.kernels.formula import Formula, Score

MAX_RADIUS = 20
"""√κ‖u‖ is cut off here, so that no intermediate leaves float32's range."""


@Formula
def hyperbolic(u: Tensor, v: Tensor, log_curvature: Tensor) -> Tensor:
    """sinh²(d/2) = sinh²((a − b)/2) + sinh a · sinh b · ‖û − v̂‖²/4, at radii a and b.

    Every term is positive, so nothing cancels as it does inside arcosh.
    """
    inverse_radius = (log_curvature / 2).exp()
    x, y = (((inverse_radius * length(w)).clamp(max=MAX_RADIUS) / 2).expm1() for w in (u, v))
    radial = (x - y) * (0.5 / (1 + x) + 0.5 / (1 + y))  # sinh((a − b)/2), with no exp for a pair
    angular = (_sinh(x) / 4) * _sinh(y) * squared_length(direction(u) - direction(v))
    squared = radial.square() + angular
    return (2 * (squared + root(squared * (1 + squared)))).log1p() / -inverse_radius


def _sinh(x: Tensor) -> Tensor:
    """sinh a, from x = e^(a/2) − 1."""
    return x * (2 + x) * (0.5 + 0.5 / (1 + x).square())


class Hyperbolic(Curved):
    teacher_defaults = {"curvature": 4.0}  # noqa: RUF012

    def score_formula(self) -> Score:
        return hyperbolic.of(self.log_curvature)
