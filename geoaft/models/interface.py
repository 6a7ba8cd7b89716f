"""Which modules use transformers' attention interface, judged by the names in their code."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from torch import nn

from geoaft.models.unwrapping import own_modules

_OWN_ATTENTION = {"softmax", "Softmax", "scaled_dot_product_attention"}


@cache
def interface_caller(kind: type) -> Callable[..., Any] | None:
    """The `forward` of this class, or of a parent, that looks up an attention function."""
    forwards = (method for method in _methods(kind) if method.__name__ == "forward")
    return next((f for f in forwards if "ALL_ATTENTION_FUNCTIONS" in f.__code__.co_names), None)


def eager_attention(kind: type) -> Callable[..., Any] | None:
    """The function that this class falls back on for `eager` attention."""
    forward: Any = interface_caller(kind)
    names = (name for name in forward.__code__.co_names if name.endswith("eager_attention_forward"))
    return next((forward.__globals__[name] for name in names), None)


def named_arguments(kind: type) -> set[str]:
    """The arguments that this class reads, as against those that it only passes on."""
    forward: Any = interface_caller(kind)
    code = forward.__code__
    return set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def bypassing(model: nn.Module) -> list[str]:
    """The classes that compute attention without the interface. Pooling heads do not count."""
    modules = dict(own_modules(model))
    pooling = tuple(f"{path}." for path, m in modules.items() if "Pool" in type(m).__name__)
    kinds = {type(m) for path, m in modules.items() if not f"{path}.".startswith(pooling)}
    return sorted(kind.__name__ for kind in kinds if _has_own_attention(kind))


def _has_own_attention(kind: type) -> bool:
    if interface_caller(kind) or not re.search("Attention|Attn", kind.__name__):
        return False
    return issubclass(kind, nn.MultiheadAttention) or any(
        not _OWN_ATTENTION.isdisjoint(method.__code__.co_names) for method in _methods(kind)
    )


def _methods(kind: type) -> Iterator[Any]:
    for parent in kind.__mro__:
        for member in vars(parent).values():
            if inspect.isfunction(member) and inspect.isfunction(method := inspect.unwrap(member)):
                yield method
