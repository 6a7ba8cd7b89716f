"""g(u, v) = −‖u − v‖_p, with p learned per head in [1, 8]."""

import math
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.heads import for_heads
from geoaft.geometry.minkowski import Minkowski
from geoaft.options import Options, Start

LOWEST, HIGHEST = 1, 8


class Lp(Minkowski):
    class Settings(Options):
        p: Annotated[float, Start, Field(ge=LOWEST, le=HIGHEST)] = 1.5
        """Where p starts. Avoid 2: it is rotation-invariant, so the projections never align."""
        hold_p: Annotated[float, Field(ge=0, le=1)] = 0.5
        """The share of a study's steps for which p stays at its start."""

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        self.log_p = nn.Parameter(torch.full((heads,), math.log(settings.p)))
        self.held = {"log_p": settings.hold_p}

    def exponent(self, like: Tensor) -> Tensor:
        p: Tensor = _Bounded.apply(for_heads(self.log_p, like).exp())  # type: ignore[no-untyped-call]
        return p

    def identifiable(self, u: Tensor) -> dict[str, Tensor]:
        return {"p": self.exponent(u)}


class _Bounded(torch.autograd.Function):
    """A clamp that passes the gradient at a bound if descent leads inside, so p can leave it."""

    @staticmethod
    def forward(ctx: Any, p: Tensor) -> Tensor:
        ctx.save_for_backward(p)
        return p.clamp(LOWEST, HIGHEST)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (p,) = ctx.saved_tensors
        return grad.masked_fill(torch.where(grad > 0, p <= LOWEST, p >= HIGHEST), 0)
