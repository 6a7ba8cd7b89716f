"""A small map, per head, from what a query knows to the numbers that shape its geometry."""

from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.geometry.heads import for_heads, linear
from geoaft.geometry.vectors import times
from geoaft.options import Start

Hidden = Annotated[int, Field(ge=0, le=1024)]
"""A selector's hidden units, or 0 for a linear one."""
Variation = Annotated[float, Start, Field(ge=0, le=100)]
"""The SD of a random start. At 0 the geometry starts the same everywhere; teachers use more."""


class Selector(nn.Module):
    """W·z + b, or W·tanh(Hz + h) + b. Until it is drawn with some variation or trained, it is 0."""

    def __init__(self, heads: int, inputs: int, outputs: int, hidden: int) -> None:
        super().__init__()
        self.hidden = nn.Parameter(torch.zeros(heads, hidden, inputs + 1)) if hidden else None
        self.output = nn.Parameter(torch.zeros(heads, outputs, (hidden or inputs) + 1))

    def draw(self, generator: torch.Generator | None, variation: float = 0.0) -> None:
        for layer, sd in ((self.hidden, 1.0), (self.output, variation)):
            if layer is not None:
                weights = layer.data[..., :-1]
                weights.copy_(
                    torch.randn(weights.shape, generator=generator) * sd / weights.shape[-1] ** 0.5
                )

    def forward(self, z: Tensor) -> Tensor:
        return selected(z, self.hidden, self.output, _by_products)


def _by_sums(layer: Tensor, x: Tensor) -> Tensor:
    """The layer's last column is its bias."""
    return times(layer[..., :-1], x) + layer[..., -1]


def _by_products(layer: Tensor, x: Tensor) -> Tensor:
    """The same for (batch, heads, tokens, ·), outside a formula."""
    layer = for_heads(layer, x)
    return linear(x, layer[..., :-1]) + layer[..., -1].unsqueeze(1)


def selected(
    z: Tensor,
    hidden: Tensor | None,
    output: Tensor,
    affine: Callable[[Tensor, Tensor], Tensor] = _by_sums,
) -> Tensor:
    return affine(output, z if hidden is None else affine(hidden, z).tanh())
