"""Where an attention module computes Q and K, if that is certain."""

from dataclasses import dataclass
from typing import Any

from peft.tuners.tuners_utils import BaseTunerLayer
from torch import nn
from transformers.pytorch_utils import Conv1D

from geoaft.models.architectures import FUSED, FUSED_CROSS, INTERLEAVED, SEPARATE
from geoaft.models.unwrapping import own_modules


@dataclass(frozen=True)
class Projection:
    """The linear layer that yields Q or K. Its output is a row of slots, each one head wide."""

    attribute: str
    inputs: int
    slots: range
    """Each head's slot."""


def query_key(
    module: nn.Module, heads: int, key_heads: int, head_dim: int, cross: bool
) -> tuple[Projection, Projection] | None:
    """None unless the layers have known names, and exactly the sizes that their layout implies."""
    kind, fused = type(module).__name__, heads + 2 * key_heads
    queries, keys = range(heads), range(key_heads)

    def projection(attribute: str, slots: range, total: int) -> Projection | None:
        shape = _shape(getattr(module, attribute, None))
        fits = shape is not None and shape[1] == total * head_dim
        return Projection(attribute, shape[0], slots) if shape and fits else None

    if cross and kind in FUSED_CROSS:
        first, second = FUSED_CROSS[kind]
        q, k = projection(first, queries, heads), projection(second, keys, 2 * key_heads)
    elif kind in FUSED:
        both = (queries, range(heads, heads + key_heads))
        q, k = (projection(FUSED[kind], slots, fused) for slots in both)
    elif kind in INTERLEAVED:
        q, k = (projection(INTERLEAVED[kind], range(n, fused, 3), 3 * heads) for n in (0, 1))
    else:
        # A module with no V layer takes its values from K, where an update would change them too.
        known = (n for n in SEPARATE if all(getattr(module, a, None) is not None for a in n))
        if (names := next(known, None)) is None:
            return None
        q, k = projection(names[0], queries, heads), projection(names[1], keys, key_heads)
    return (q, k) if q and k else None


def input_width(module: nn.Module) -> int:
    """Of the module's first linear layer."""
    return next((shape[0] for _, m in own_modules(module) if (shape := _shape(m))), 0)


def _shape(layer: Any) -> tuple[int, int] | None:
    """A linear layer's inputs and outputs."""
    if isinstance(layer, BaseTunerLayer):
        layer = layer.get_base_layer()
    if isinstance(layer, Conv1D):
        return layer.nx, layer.nf
    return (layer.in_features, layer.out_features) if isinstance(layer, nn.Linear) else None
