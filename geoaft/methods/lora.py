"""`lora`: low-rank updates to Q and K only."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.heads import linear, orthonormal
from geoaft.methods.method import Budget, Method, Size


class LowRankUpdate(nn.Module):
    """B A x. A starts with orthonormal rows, as GeoAFT's projections do, and B at zero."""

    def __init__(self, inputs: int, outputs: int, rank: int, generator: torch.Generator) -> None:
        super().__init__()
        self.down = nn.Parameter(orthonormal(1, rank, inputs, generator))
        self.up = nn.Parameter(torch.zeros(1, outputs, rank))

    def forward(self, x: Tensor) -> Tensor:
        return linear(linear(x, self.down), self.up)


class LoRA(Method):
    rank: Annotated[Size, Budget] = 2

    def update(self, inputs: int, outputs: int, generator: torch.Generator) -> nn.Module:
        return LowRankUpdate(inputs, outputs, self.rank, generator)


class BesideLoRA(Method):
    """A method with a score term, which may train beside a Q/K-LoRA."""

    lora_rank: Annotated[int, Budget, Field(ge=0, le=4096)] = 0
    """The rank of that LoRA, or 0 for none."""

    def update(self, inputs: int, outputs: int, generator: torch.Generator) -> nn.Module | None:
        return LowRankUpdate(inputs, outputs, self.lora_rank, generator) if self.lora_rank else None
