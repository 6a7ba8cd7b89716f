"""Geometry-adaptive fine-tuning. Public names load on first use, so this import needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geoaft.geometry.attention import attention
    from geoaft.geometry.residual import GeometryResidual

__all__ = ["GeometryResidual", "attention"]

_HOMES = {
    "GeometryResidual": "geoaft.geometry.residual",
    "attention": "geoaft.geometry.attention",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geoaft' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
