"""Geometry-adaptive fine-tuning. Public names load on first use, so this import needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geoaft.models.integrations.on_import import after_import

if TYPE_CHECKING:  # not `lazy` imports, which torch.compile cannot follow
    from geoaft.geometry.attention import attention
    from geoaft.geometry.compiling import compile_scores
    from geoaft.geometry.latent_distance import LatentDistance
    from geoaft.geometry.residual import GeometryResidual
    from geoaft.models.attaching import attach, compile_router
    from geoaft.models.config import GeoAFTConfig
    from geoaft.models.saving import load_adapter, save_adapter
    from geoaft.models.switching import disable_adapter
    from geoaft.models.trainable import print_trainable_parameters

__all__ = [
    "GeoAFTConfig",
    "GeometryResidual",
    "LatentDistance",
    "attach",
    "attention",
    "compile_router",
    "compile_scores",
    "disable_adapter",
    "load_adapter",
    "print_trainable_parameters",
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
    "disable_adapter": "geoaft.models.switching",
    "load_adapter": "geoaft.models.saving",
    "print_trainable_parameters": "geoaft.models.trainable",
    "save_adapter": "geoaft.models.saving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geoaft' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


# Registering a model type needs torch, so it waits until the program imports transformers.
after_import(
    "transformers", lambda: import_module("geoaft.models.integrations.transformers_registry")
)
