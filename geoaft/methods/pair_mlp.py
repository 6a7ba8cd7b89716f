"""`pair_mlp`: a gated MLP on each pair. It rules out gains that any learned scorer gets."""

from typing import Literal

import torch
from torch import Tensor, nn

from geoaft.geometry.family import Family
from geoaft.geometry.heads import for_heads
from geoaft.geometry.residual import GeometryResidual
from geoaft.methods.gated import Gated
from geoaft.methods.method import Size, dimensions


class PairNetwork(Family):
    """g = w · SiLU(W f + b), with f = [u, v], or [u, v, |u − v|, u∘v] if rich.

    It starts with every unit active and with distance lowering the score, which is the head start
    that a geometry has. From random signs, a narrow network often stalls.
    """

    def __init__(
        self, heads: int, dim: int, width: int, rich: bool, generator: torch.Generator
    ) -> None:
        super().__init__(heads, dim, None)
        inputs = (4 if rich else 2) * dim
        self.rich = rich
        hidden = torch.randn(heads, width, inputs, generator=generator) / inputs**0.5
        hidden[..., 2 * dim : 3 * dim].abs_()
        output = -torch.randn(heads, 1, width, generator=generator).abs() / width**0.5
        self.hidden, self.output = nn.Parameter(hidden), nn.Parameter(output)
        self.bias = nn.Parameter(torch.ones(heads, width, 1))

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        batch, heads, queries, dim = u.shape
        hidden, bias, output = (for_heads(w, u) for w in (self.hidden, self.bias, self.output))
        for_u, for_v, *for_pairs = hidden.split(dim, -1)
        # (heads, features, batch, tokens): with pairs innermost, every pass is contiguous.
        u, v = u.permute(1, 3, 0, 2).contiguous(), v.permute(1, 3, 0, 2).contiguous()
        from_u = torch.baddbmm(bias, for_u, u.flatten(2)).view(heads, -1, batch, queries, 1)
        from_v = torch.bmm(for_v, v.flatten(2)).view(heads, -1, batch, 1, v.shape[-1])
        summed = (from_u + from_v).flatten(2)
        if self.rich:
            u, v = u.unsqueeze(-1), v.unsqueeze(-2)
            for weight, features in zip(for_pairs, ((u - v).abs(), u * v), strict=True):
                summed = torch.baddbmm(summed, weight, features.flatten(2))
        scores = torch.bmm(output, nn.functional.silu(summed))
        return scores.view(heads, batch, queries, -1).transpose(0, 1)


class PairMLP(Gated):
    features: Literal["plain", "rich"] = "rich"
    width: Size = 3
    """Hidden units."""
    tied: bool = True

    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> GeometryResidual:
        dim = dimensions(self.dim, head_dim)
        network = PairNetwork(
            1 if self.share_heads else heads, dim, self.width, self.features == "rich", generator
        )
        return self.residual(network, heads, head_dim, generator)
