"""What a method's `wrap` adds to a backbone's top layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from geoaft.errors import InputError
from geoaft.kernels.frozen_product import as_plain_layers
from geoaft.methods.method import Method

_PRETRAINED = "_is_pretrained"


def wrap(upper: Any, method: Method, generator: torch.Generator) -> nn.Module:
    """The wrapped model, in evaluation mode. It may rewrite `upper`'s weights."""
    for module in upper.modules():
        vars(module)[_PRETRAINED] = True  # a mark, so that copies of the module have it too
    unused = _embeddings(upper)
    with as_plain_layers(upper):
        wrapped = method.wrap(upper, generator)
    if not isinstance(wrapped, nn.Module):
        raise InputError(f"its `wrap` must return the model; got {type(wrapped).__name__}")
    for name in unused:
        upper.get_submodule(name).requires_grad_(False)
    return wrapped.eval()


def added_modules(wrapped: nn.Module) -> list[nn.Module]:
    return [module for module in wrapped.modules() if _PRETRAINED not in vars(module)]


def adapted_names(upper: nn.Module) -> list[str]:
    """The modules that a method can change."""
    below = tuple(f"{name}." for name in _embeddings(upper))
    return [name for name, _ in upper.named_modules() if name and not f"{name}.".startswith(below)]


@contextmanager
def in_train_mode(modules: list[nn.Module], seed: int, device: torch.device) -> Iterator[None]:
    """Not their children, so the pretrained layers inside an adapter stay without dropout."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)  # dropout takes no generator
        try:
            for module in modules:
                module.training = True
            yield
        finally:
            for module in modules:
                module.training = False


def _embeddings(upper: nn.Module) -> list[str]:
    """They remain in the cut model, but their work is already in its input."""
    return [
        name
        for name, module in upper.named_children()
        if name == "embeddings" or isinstance(module, nn.Embedding | nn.Identity)
    ]
