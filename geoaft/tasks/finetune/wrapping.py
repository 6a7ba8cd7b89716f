"""What a method's `wrap` adds to a pretrained model, or to its top layers."""

from typing import Any

import torch
from torch import nn

from geoaft.errors import InputError
from geoaft.kernels.frozen_product import as_plain_layers
from geoaft.methods.method import Method

_PRETRAINED = "_is_pretrained"


def wrap(network: Any, method: Method, generator: torch.Generator) -> nn.Module:
    """The wrapped model, in evaluation mode. It may rewrite `network`'s weights."""
    for module in network.modules():
        vars(module)[_PRETRAINED] = True  # a mark, so that copies of the module have it too
    unused, pooler = (
        [] if method.needs_whole_model() else _embeddings(network),
        getattr(network, "pooler", None),
    )
    if pooler is not None:  # no task reads it, so no method may adapt it
        network.pooler = None
    with as_plain_layers(network):
        wrapped = method.wrap(network, generator)
    if pooler is not None:
        network.pooler = pooler
    if not isinstance(wrapped, nn.Module):
        raise InputError(f"its `wrap` must return the model; got {type(wrapped).__name__}")
    for name in unused:
        network.get_submodule(name).requires_grad_(False)
    return wrapped.eval()


def added_modules(wrapped: nn.Module) -> list[nn.Module]:
    return [module for module in wrapped.modules() if _PRETRAINED not in vars(module)]


def adapted_names(network: nn.Module) -> list[str]:
    """The modules that a method can change."""
    below = tuple(f"{name}." for name in _embeddings(network))
    return [
        name for name, _ in network.named_modules() if name and not f"{name}.".startswith(below)
    ]


def _embeddings(network: nn.Module) -> list[str]:
    """They lie below the adapted layers. In a cut model, their work is already in its input."""
    return [
        name
        for name, module in network.named_children()
        if name == "embeddings" or isinstance(module, nn.Embedding | nn.Identity)
    ]
