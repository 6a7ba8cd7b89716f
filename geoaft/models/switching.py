"""Switching an adapter off and on."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from geoaft.errors import InputError
from geoaft.models.adapter import adapters


@contextmanager
def disable_adapter(model: nn.Module) -> Iterator[None]:
    """In this block, attention is the base model's. Weights trained in place stay as they are."""
    before = {adapter: adapter.enabled for adapter in adapters(model)}
    if not before:
        raise InputError("this model has no GeoAFT adapter to switch off; call geoaft.attach first")
    set_enabled(model, False)
    try:
        yield
    finally:
        for adapter, enabled in before.items():
            adapter.enabled = enabled


def set_enabled(model: nn.Module, enabled: bool) -> None:
    for adapter in adapters(model):
        adapter.enabled = enabled
