"""`attach`: a method becomes part of a model."""

from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import nn

from geoaft.errors import InputError, under
from geoaft.methods.router import RouterTerm
from geoaft.models.adapter import LayerAdapter, adapters
from geoaft.models.calibration import calibrate, visit_terms
from geoaft.models.config import GeoAFTConfig
from geoaft.models.cooperation import extend
from geoaft.models.lora import peft_adapters
from geoaft.models.rollback import all_or_nothing
from geoaft.models.routing import route
from geoaft.models.sites import choose_sites, find_sites
from geoaft.models.trainable import unfreeze
from geoaft.models.unwrapping import ADAPTER, pretrained

Model = TypeVar("Model", bound=nn.Module)


def attach(
    model: Model,
    config: GeoAFTConfig,
    calibration: Mapping[str, Any] | None = None,
    *,
    seed: int | torch.Generator = 0,
) -> Model:
    """Add an adapter to a transformers model or a PeftModel, in place, and return the model.

    Outputs do not change until the adapter is trained. The model's own weights are frozen, except
    `config`'s `modules_to_save` and what PEFT trains. `calibration` is one batch of training
    inputs, as keyword arguments of the model; it sets each head's scale c, which is otherwise 1.
    `seed`, a number or a CPU generator, draws the adapter's start.
    """
    inner = pretrained(model)
    if not isinstance(config, GeoAFTConfig):
        raise InputError(f"expected a GeoAFTConfig; got {type(config).__name__}", "config")
    if adapters(inner):
        raise InputError("this model already has a GeoAFT adapter; start from a fresh base model")
    sites = find_sites(inner)
    generator = seed if isinstance(seed, torch.Generator) else torch.Generator().manual_seed(seed)
    with all_or_nothing(model):
        if not peft_adapters(model):
            model.requires_grad_(False)
        for site in choose_sites(inner, sites, config.placement):
            device = next(site.module.parameters()).device
            adapter = LayerAdapter(site, config, generator).to(device, inner.dtype)
            site.module.add_module(ADAPTER, adapter.train(site.module.training))
        config.method.join_layers([a.term for a in adapters(inner) if a.term is not None])
        route(inner, sites)
        unfreeze(inner)
        extend(inner)
        extend(model)
        if calibration is not None:
            with under("calibration"):
                calibrate(model, sites, calibration)
    return model


def compile_router(model: Model, batch: Mapping[str, Any]) -> Model:
    """Replace each head's mixture by its one best operator, judged on a batch of training inputs.

    The choice is saved with the adapter. The router no longer trains afterwards.
    """
    inner = pretrained(model)
    if not any(isinstance(adapter.term, RouterTerm) for adapter in adapters(inner)):
        raise InputError("this model has no router; attach GeoAFTConfig(kind='router') first")
    with under("batch"):
        visit_terms(
            model, find_sites(inner), batch, lambda t, c, pairs: t.compile_on(c.q, c.k, pairs)
        )
    return model
