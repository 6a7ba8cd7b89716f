"""What a method adds to one attention module."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.models.config import GeoAFTConfig
from geoaft.models.sites import Site, positions
from geoaft.models.updates import ProjectionUpdate


class LayerAdapter(nn.Module):
    """A score term over the chosen heads, updates to their Q and K, or both."""

    def __init__(self, site: Site, config: GeoAFTConfig, generator: torch.Generator) -> None:
        super().__init__()
        self.name = site.name
        self.settings = config
        self.enabled = True
        """While it is False, the attention module computes what the base model's does."""
        self.heads = positions(config.placement.heads, site.heads, "heads", "heads per layer")
        self.shape = site.heads, site.head_dim
        self.term = config.method.term(len(self.heads), site.head_dim, generator)
        self.updates = nn.ModuleList()
        group = site.heads // site.key_heads
        key_heads = sorted({head // group for head in self.heads})
        for part, heads in enumerate((self.heads, key_heads)):
            projection = site.query_key and site.query_key[part]
            inputs = projection.inputs if projection else site.width
            update = config.method.update(inputs, len(heads) * site.head_dim, generator)
            if update is None:
                continue
            if not projection:
                raise InputError(
                    f"the layout of Q and K in {type(site.module).__name__} is not known, so they "
                    "cannot be updated by `lora`, `full_qk` or `lora_rank`; use a score term alone"
                )
            slots = [projection.slots[head] for head in heads]
            self.updates.append(
                ProjectionUpdate(update, projection.attribute, slots, site.head_dim)
            )
        if self.updates and len(key_heads) * group != len(self.heads):
            raise InputError(
                f"each {group} consecutive heads share their keys, so an update to K changes them "
                "all; choose whole groups",
                "heads",
            )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow the model's moves, but not its casts to half precision, which lose small steps."""

        def keeping_precision(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            return result if result.itemsize >= 4 else tensor.to(result.device)

        super()._apply(keeping_precision, recurse)  # type: ignore[no-untyped-call]
        return self


def adapters(model: nn.Module) -> list[LayerAdapter]:
    return [module for module in model.modules() if isinstance(module, LayerAdapter)]
