"""g(u, v) = −‖u − v‖_p, with p learned per head in [1, 8]."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.family import Family
from geoaft.geometry.heads import for_heads
from geoaft.geometry.vectors import by_largest, power_of_share, total
from geoaft.kernels.bounds import descending_inwards
from geoaft.kernels.formula import Formula, Score
from geoaft.options import Options, Start

LOWEST, HIGHEST = 1, 8


@Formula
def lp(u: Tensor, v: Tensor, log_p: Tensor) -> Tensor:
    p, (largest, gaps) = _exponent(log_p), by_largest(u - v)
    # The sum is below 1 only where the largest gap is 0.
    powers = total(power_of_share(gaps, p)).clamp(min=0.5)
    return -largest * powers.pow(1 / p)


def _exponent(log_p: Tensor) -> Tensor:
    """p within its bounds, with the gradient that it would have without them."""
    p = log_p.exp()
    return p.detach().clamp(LOWEST, HIGHEST) + (p - p.detach())


class Lp(Family):
    class Settings(Options):
        p: Annotated[float, Start, Field(ge=LOWEST, le=HIGHEST)] = 1.5
        """Where p starts. Avoid 2: it is rotation-invariant, so the projections never align."""
        hold_p: Annotated[float, Field(ge=0, le=1)] = 0.5
        """The share of a study's steps for which p stays at its start."""

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        self.log_p = nn.Parameter(torch.full((heads,), math.log(settings.p)))
        self.held = {"log_p": settings.hold_p}

    def score_formula(self) -> Score:
        return lp.of(descending_inwards(self.log_p, math.log(LOWEST), math.log(HIGHEST)))

    def identifiable(self, u: Tensor) -> dict[str, Tensor]:
        return {"p": _exponent(for_heads(self.log_p, u))}
