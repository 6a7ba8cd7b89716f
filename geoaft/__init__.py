"""Geometry-adaptive fine-tuning. Public names load on first use, so this import needs no torch."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geoaft.geometry.attention import attention
    from geoaft.geometry.compiling import compile_scores
    from geoaft.geometry.latent_distance import LatentDistance
    from geoaft.geometry.residual import GeometryResidual
    from geoaft.models.attaching import attach, compile_router
    from geoaft.models.config import GeoAFTConfig
    from geoaft.models.saving import load_adapter, save_adapter

__all__ = [
    "GeoAFTConfig",
    "GeometryResidual",
    "LatentDistance",
    "attach",
    "attention",
    "compile_router",
    "compile_scores",
    "load_adapter",
    "save_adapter",
]

_HOMES = {
    "GeoAFTConfig": "geoaft.models.config",
    "GeometryResidual": "geoaft.geometry.residual",
    "LatentDistance": "geoaft.geometry.latent_distance",
    "attach": "geoaft.models.attaching",
    "attention": "geoaft.geometry.attention",
    "compile_router": "geoaft.models.attaching",
    "compile_scores": "geoaft.geometry.compiling",
    "load_adapter": "geoaft.models.saving",
    "save_adapter": "geoaft.models.saving",
}

# transformers imports torchao, which then reports GPU extensions that GeoAFT does not use.
logging.getLogger("torchao").addFilter(lambda record: "Failed to load" not in str(record.msg))
logging.getLogger("torch.utils._pytree").addFilter(
    lambda record: "Enum subclass" not in str(record.msg)
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geoaft' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
