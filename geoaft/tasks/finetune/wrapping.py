"""What a method's `wrap` adds to a pretrained model, or to its top layers."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from geoaft.errors import InputError
from geoaft.kernels.frozen_product import as_plain_layers
from geoaft.methods.method import Method

_PRETRAINED = "_is_pretrained"


def wrap(
    network: Any, method: Method, generator: torch.Generator, lower_blocks: Collection[str] = ()
) -> nn.Module:
    """The wrapped model, in evaluation mode. It may rewrite `network`'s weights."""
    for module in network.modules():
        vars(module)[_PRETRAINED] = True  # a mark, so that copies of the module have it too
    frozen = [] if method.needs_whole_model() else _outer_layers(network)
    # No task reads the pooler, so no method may adapt it.
    unseen = [*lower_blocks, *(name for name, _ in network.named_children() if name == "pooler")]
    with _without(network, unseen), as_plain_layers(network):
        wrapped = method.wrap(network, generator)
    if not isinstance(wrapped, nn.Module):
        raise InputError(f"its `wrap` must return the model; got {type(wrapped).__name__}")
    for name in frozen:
        network.get_submodule(name).requires_grad_(False)
    return wrapped.eval()


def added_modules(wrapped: nn.Module) -> list[nn.Module]:
    return [module for module in wrapped.modules() if _PRETRAINED not in vars(module)]


def adapted_names(network: Any) -> list[str]:
    """The modules that a method can change, unless it needs the whole model."""
    outer = tuple(f"{name}." for name in _outer_layers(network))
    return [
        name for name, _ in network.named_modules() if name and not f"{name}.".startswith(outer)
    ]


def _outer_layers(network: Any) -> list[str]:
    """The embeddings and the output layer. In a cut model, their work is done elsewhere."""
    outer = {
        module
        for name, module in network.base_model.named_children()
        if name == "embeddings" or isinstance(module, nn.Embedding | nn.Identity)
    }
    outer.add(network.get_output_embeddings())
    return [
        name
        for name, module in network.named_modules(remove_duplicate=False)
        if module in outer or name.endswith("embed_tokens")
    ]


@contextmanager
def _without(network: nn.Module, names: Collection[str]) -> Iterator[None]:
    """Other modules keep their names meanwhile."""
    taken = {name: network.get_submodule(name) for name in names}
    try:
        for name in names:
            network.set_submodule(name, nn.Identity())
        yield
    finally:
        for name, module in taken.items():
            network.set_submodule(name, module)
