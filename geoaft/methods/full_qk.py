"""`full_qk`: unrestricted updates to Q and K. It rules out a rank that was too small."""

import torch
from torch import Tensor, nn

from geoaft.geometry.heads import linear
from geoaft.methods.method import Method


class FullUpdate(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, outputs, inputs))

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight)


class FullQK(Method):
    def update(self, inputs: int, outputs: int, generator: torch.Generator) -> nn.Module:
        return FullUpdate(inputs, outputs)
