"""A method: add a learned multiple of each input coordinate to queries and to keys."""

import torch
from torch import Tensor, nn

from geoaft import plugins
from geoaft.errors import InputError
from geoaft.methods.method import Method


class Rescaling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(1, 1, width))  # fits are stacked on the first axis

    def forward(self, x: Tensor) -> Tensor:
        return x * self.change


@plugins.register("method", "diagonal")
class Diagonal(Method):
    def update(self, inputs: int, outputs: int, generator: torch.Generator) -> nn.Module:
        if inputs != outputs:
            raise InputError(f"needs a square projection, and this one is {outputs} × {inputs}")
        return Rescaling(inputs)
