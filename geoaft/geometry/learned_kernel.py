"""g(u, v) = Σ_n w_n · exp(−‖u − v‖² / (2ℓ_n²)), with weights that are positive and add up to 1."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.family import Family
from geoaft.geometry.selector import Variation
from geoaft.geometry.vectors import squared_length, total
from geoaft.kernels.formula import Formula, Score
from geoaft.options import Options


@Formula
def learned_kernel(u: Tensor, v: Tensor, logits: Tensor, log_lengths: Tensor) -> Tensor:
    powers = squared_length(u - v) * (-0.5 * (-2 * log_lengths).exp())
    # Below e^−80, exp gives denormal numbers, which are slow.
    return total(logits.softmax(-1) * powers.clamp(min=-80).exp())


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

    def score_formula(self) -> Score:
        return learned_kernel.of(self.logits, self.log_lengths)
