"""Narrow attention heads, emulated: queries and keys keep only a few principal directions.

The cut is made where attention is called, after every method's update, so no method can undo it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from geoaft.errors import InputError
from geoaft.models.attending import NARROW, narrowed, plain_attention
from geoaft.models.routing import send_to
from geoaft.models.sites import find_sites

Narrow = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From one module's queries and keys, as (batch, heads, tokens, width), to those it compares."""
_NAME = "geoaft_narrow"
_SIDES = ("queries", "keys")


class Moments:
    """A `Narrow` that changes nothing, and sums what it sees of the real tokens."""

    def __init__(self) -> None:
        self.real = torch.empty(0)
        """Of the batch that comes next, as (batch, tokens)."""
        self._sums: dict[str, Any] = dict.fromkeys(_SIDES, 0)

    def __call__(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        for side, x in zip(_SIDES, (q, k), strict=True):
            tokens = x.cpu().transpose(0, 1)[:, self.real].double()
            tokens = nn.functional.pad(tokens, (0, 1), value=1)  # for the mean and the count
            self._sums[side] += tokens.mT @ tokens
        return q, k

    def principal(self, count: int) -> dict[str, Tensor]:
        """By side, (heads, width + 1, width): each head's projection, and then its offset."""
        found = {}
        for side, sums in self._sums.items():
            moments = sums / sums[:, -1:, -1:]
            mean = moments[:, -1:, :-1]
            axes = torch.linalg.eigh(moments[:, :-1, :-1] - mean.mT @ mean).eigenvectors
            onto = axes[..., -count:] @ axes[..., -count:].mT
            found[side] = torch.cat([onto, mean - mean @ onto], 1).float()
        return found


def narrow_by(maps: Mapping[str, Tensor], device: str) -> list[Narrow]:
    """From each module's `Moments.principal`, stacked."""
    return [
        partial(_cut, *both) for both in zip(*(maps[s].to(device) for s in _SIDES), strict=True)
    ]


def _cut(of_queries: Tensor, of_keys: Tensor, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    q, k = ((x @ m[:, :-1] + m[:, -1:]).to(x.dtype) for x, m in ((q, of_queries), (k, of_keys)))
    return q, k


def install(model: Any, narrows: Sequence[Narrow]) -> None:
    """A model of the top layers takes the last ones. They act once its attention is ours."""
    sites = find_sites(model)
    for site, narrow in zip(sites, narrows[-len(sites) :], strict=True):
        attention: Any = site.module
        if attention.config._attn_implementation != "sdpa":
            raise InputError("this model's attention is not `sdpa`, so cannot be cut", "qk_dim")
        vars(attention)[NARROW] = narrow


def install_unadapted(model: Any, narrows: Sequence[Narrow]) -> None:
    """For a model that will get no method."""
    install(model, narrows)
    for site in find_sites(model):
        send_to(_NAME, site.module)


AttentionInterface.register(_NAME, narrowed(plain_attention))
