"""A small JEPA: a context encoder, its moving average, and a predictor of hidden patches."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

HEADS = 4


class Block(nn.Module):
    """A pre-norm Transformer layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlps = nn.ModuleList([_mlp(width, 2 * width, bias=True)])

    def widen(self, units: int) -> None:
        """More hidden units. Their outputs start at zero, so the start stays paired."""
        self.mlps.append(mlp := _mlp(self.merge.in_features, units, bias=False))
        nn.init.zeros_(mlp.get_parameter("2.weight"))

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(self.before_attention(x)).unflatten(-1, (3, HEADS, -1))
        attended = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        out: Tensor = x + self.merge(attended.transpose(1, 2).flatten(2))
        normed = self.before_mlp(out)
        for mlp in self.mlps:
            out = out + mlp(normed)
        return out


class Encoder(nn.Module):
    def __init__(self, patches: int, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.positions = nn.Parameter(0.2 * torch.randn(patches, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))

    def forward(self, patches: Tensor, visible: Tensor | None = None) -> Tensor:
        x = self.embed(patches) + self.positions
        x = self.blocks(x if visible is None else take(x, visible))
        return functional.layer_norm(x, x.shape[-1:])


class Networks(nn.Module):
    """Without `inputs`, the patches are frozen latents, and only the predictor exists."""

    def __init__(self, patches: int, inputs: int | None, width: int, layers: int) -> None:
        super().__init__()
        self.encoder = None if inputs is None else Encoder(patches, inputs, width, layers)
        self.average = self.encoder and deepcopy(self.encoder).requires_grad_(False)
        self.positions = nn.Parameter(0.2 * torch.randn(patches, width))
        self.blank = nn.Parameter(torch.zeros(width))
        self.predictor, self.output = Block(width), nn.Linear(width, width)

    def context(self, patches: Tensor, visible: Tensor) -> Tensor:
        return take(patches, visible) if self.encoder is None else self.encoder(patches, visible)

    def predict(self, context: Tensor, visible: Tensor, hidden: Tensor) -> Tensor:
        """The latents at `hidden`, from those at `visible`. Both are (images, patches) indices."""
        places = functional.embedding(torch.cat([visible, hidden], 1), self.positions)
        x = torch.cat([context, self.blank.expand(*hidden.shape, -1)], 1) + places
        predicted: Tensor = self.output(self.predictor(x)[:, visible.shape[1] :])
        return predicted

    @torch.no_grad()
    def targets(self, patches: Tensor, hidden: Tensor) -> Tensor:
        return take(patches if self.average is None else self.average(patches), hidden)

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        if self.encoder is not None and self.average is not None:
            for slow, fast in zip(
                self.average.parameters(), self.encoder.parameters(), strict=True
            ):
                slow.lerp_(fast, 1 - momentum)

    def represent(self, patches: Tensor) -> Tensor:
        """An image's mean latent. Frozen latents are replaced, each half by its prediction."""
        if self.encoder is not None:
            return self.encoder(patches).mean(1)  # type: ignore[no-any-return]
        order = torch.arange(patches.shape[1], device=patches.device).expand(len(patches), -1)
        halves = order.tensor_split(2, 1)
        predicted = [self.predict(take(patches, a), a, b) for a, b in (halves, halves[::-1])]
        return torch.cat(predicted, 1).mean(1)


def take(x: Tensor, indices: Tensor) -> Tensor:
    return x.gather(1, indices.unsqueeze(-1).expand(-1, -1, x.shape[-1]))


def _mlp(width: int, units: int, bias: bool) -> nn.Module:
    return nn.Sequential(nn.Linear(width, units), nn.GELU(), nn.Linear(units, width, bias=bias))
