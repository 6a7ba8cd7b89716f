"""Refusing a method that a task would run as `base`, wholly or in part."""

from contextlib import suppress

import torch
from torch import nn

from geoaft.errors import InputError
from geoaft.methods.method import Method
from geoaft.methods.unadapted import Unadapted

_WIDTHS = (16, 128)


def check_used(method: Method, model: nn.Module) -> None:
    """`model` is what a task made of the method. It must hold each part that the method builds."""
    if (parts := _parts(method)) is None:
        return
    held = {type(module) for module in model.modules()}
    for name, part in parts.items():
        if type(part) not in held:
            raise InputError(f"this task would ignore its `{name}`; leave it out here")
    if not (parts or method.needs or type(method) is Unadapted):
        raise InputError(
            "it builds nothing, so it would run as `base`; give it something to change"
        )


def _parts(method: Method) -> dict[str, nn.Module] | None:
    """A sample of each part that it builds, or None if it takes only the task's own sizes."""
    for width in _WIDTHS:
        with suppress(Exception):
            update = method.update(width, width, torch.Generator())
            parts = {"update": update, "term": method.term(1, width, torch.Generator())}
            return {name: part for name, part in parts.items() if part is not None}
    return None
