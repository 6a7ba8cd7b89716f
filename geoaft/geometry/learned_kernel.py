"""g(u, v) = Σ_n w_n · exp(−‖u − v‖² / (2ℓ_n²)), with weights that are positive and add up to 1."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.family import Family
from geoaft.geometry.heads import each, for_heads, squared_distance
from geoaft.geometry.selector import Variation
from geoaft.options import Options


class LearnedKernel(Family):
    class Settings(Options):
        kernels: Annotated[int, Field(ge=2, le=16)] = 3
        variation: Variation = 0.0

    teacher_defaults = {"variation": 1.0}  # noqa: RUF012
    needs_unit_scale = True

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        self.variation = settings.variation
        lengths = dim**0.5 * torch.logspace(-1.5, 0.5, settings.kernels, base=2)  # ‖u − v‖ ≈ √2m
        self.log_lengths = nn.Parameter(lengths.log().repeat(heads, 1))
        self.logits = nn.Parameter(torch.zeros(heads, settings.kernels))

    def draw(self, generator: torch.Generator | None) -> None:
        nn.init.normal_(self.logits, std=self.variation, generator=generator)

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return self.mixture(u, v, u.new_zeros(()))

    def mixture(self, u: Tensor, v: Tensor, shift: Tensor) -> Tensor:
        """`shift` is added to the weights' logits, and may be (batch, heads, queries, kernels)."""
        weights = (for_heads(self.logits, u).unsqueeze(1) + shift).softmax(-1)
        rates = -0.5 * (-2 * for_heads(self.log_lengths, u)).exp()
        squared, total = squared_distance(u, v), u.new_zeros(())
        for weight, rate in zip(weights.split(1, -1), rates.unbind(-1), strict=True):
            # Below e^−80, exp gives denormal numbers, which are slow.
            total = torch.addcmul(total, weight, (squared * each(rate)).clamp(min=-80).exp())
        return total
