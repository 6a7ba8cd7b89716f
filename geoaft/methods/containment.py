"""`containment`: a bilinear update plus a key-quadratic bias.

At rank m it holds every quadratic geometry of width m, so it rules out gains that this known
family of scores already has.
"""

from typing import Annotated

import torch
from torch import Tensor, nn

from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import each, linear, magnitude, orthonormal, squared_norm
from geoaft.geometry.support import EVERY_KEY, Support
from geoaft.geometry.term import ScoreTerm
from geoaft.methods.lora import BesideLoRA
from geoaft.methods.method import Budget, Width


class LowRankContainment(ScoreTerm):
    """c · ((Aq)·(Bk) − |β|‖Ck‖²), with A and β at zero, and B and C as one orthonormal matrix."""

    def __init__(self, heads: int, head_dim: int, rank: int, generator: torch.Generator) -> None:
        super().__init__(heads)
        start = orthonormal(heads, rank, head_dim, generator)
        self.query_factor = nn.Parameter(torch.zeros_like(start))
        self.key_factor = nn.Parameter(start)
        self.bias_factor = nn.Parameter(start.clone())
        self.gate = nn.Parameter(torch.zeros(heads))

    def form(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Form:
        weight = magnitude(self.gate) * self.scale
        return Bilinear(
            linear(q, (self.query_factor * each(self.scale)).to(q.dtype)),
            linear(k, self.key_factor.to(k.dtype)),
            squared_norm(linear(k, self.bias_factor.to(k.dtype))) * -weight.unsqueeze(-1),
            self.key_factor.to(k.dtype),
        )

    def unit_scores(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Tensor:
        start = self.key_factor.to(q.dtype)
        return Bilinear(linear(q, start), linear(k, start)).scores()


class FullContainment(ScoreTerm):
    """c · (qᵀAk + kᵀNk), with A and N at zero. The loss is convex in them."""

    def __init__(self, heads: int, head_dim: int) -> None:
        super().__init__(heads)
        self.bilinear = nn.Parameter(torch.zeros(heads, head_dim, head_dim))
        self.quadratic = nn.Parameter(torch.zeros(heads, head_dim, head_dim))

    def form(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Form:
        bilinear, quadratic = (
            (matrix * each(self.scale)).to(q.dtype) for matrix in (self.bilinear, self.quadratic)
        )
        identity = torch.eye(k.shape[-1], dtype=k.dtype, device=k.device).expand_as(bilinear)
        return Bilinear(linear(q, bilinear), k, (linear(k, quadratic) * k).sum(-1), identity)

    def unit_scores(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Tensor:
        return Bilinear(q, k).scores()


class Containment(BesideLoRA):
    rank: Annotated[Width, Budget] = 4

    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> ScoreTerm:
        if self.rank == "full":
            return FullContainment(heads, head_dim)
        return LowRankContainment(heads, head_dim, self.rank, generator)
