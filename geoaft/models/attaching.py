"""`attach`: a method becomes part of a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from geoaft.errors import InputError, under
from geoaft.methods.router import RouterTerm
from geoaft.models.adapter import LayerAdapter, adapters
from geoaft.models.calibration import calibrate, visit_terms
from geoaft.models.config import GeoAFTConfig
from geoaft.models.integrations import peft, transformers
from geoaft.models.integrations.accelerate import execution_device, with_real_device
from geoaft.models.integrations.sentence_transformers import as_batch, inside
from geoaft.models.rollback import all_or_nothing
from geoaft.models.routing import route
from geoaft.models.sites import choose_sites, find_sites
from geoaft.models.trainable import unfreeze
from geoaft.models.unchecked import refuse_if_unchecked
from geoaft.models.unsupplied import note_origins
from geoaft.models.unwrapping import ADAPTER, pretrained

Batch = Mapping[str, Any] | Sequence[Any]
"""A model's keyword arguments, or a SentenceTransformer's texts."""


def attach[Model: nn.Module](
    model: Model,
    config: GeoAFTConfig,
    calibration: Batch | None = None,
    *,
    seed: int | torch.Generator = 0,
) -> Model:
    """Add an adapter to a transformers model, PeftModel or SentenceTransformer, and return that.

    Outputs do not change until the adapter is trained. The model's own weights are frozen, except
    `config`'s `modules_to_save` and what PEFT trains. `calibration` is one batch of training
    inputs; it sets each head's scale c, which is otherwise 1.
    `seed`, a number or a CPU generator, draws the adapter's start.
    """
    inner = pretrained(model)
    if not isinstance(config, GeoAFTConfig):
        raise InputError(f"expected a GeoAFTConfig; got {type(config).__name__}", "config")
    if adapters(inner):
        raise InputError(
            "this model already has a GeoAFT adapter; train that, or load the base model"
        )
    sites = find_sites(inner)
    chosen = choose_sites(inner, sites, config.placement)
    if not config.placement.allow_unchecked:
        refuse_if_unchecked(inner)
    generator = seed if isinstance(seed, torch.Generator) else torch.Generator().manual_seed(seed)
    with all_or_nothing(model):
        note_origins(inner)
        if not peft.peft_adapters(inside(model)):
            model.requires_grad_(False)
        for site in chosen:
            device = execution_device(site.module)
            adapter = LayerAdapter(site, config, generator).to(device, inner.dtype)
            site.module.add_module(ADAPTER, adapter.train(site.module.training))
        config.method.join_layers([a.term for a in adapters(inner) if a.term is not None])
        route(inner, sites)
        unfreeze(inner)
        transformers.extend(inner)
        peft.extend(inside(model))
        if calibration is not None:
            with under("calibration"), with_real_device(inner):
                calibrate(inside(model), sites, as_batch(model, calibration))
    return model


def compile_router[Model: nn.Module](model: Model, batch: Batch) -> Model:
    """Replace each head's mixture by its one best operator, judged on a batch of training inputs.

    The choice is saved with the adapter. The router no longer trains afterwards.
    """
    inner = pretrained(model)
    if not any(isinstance(adapter.term, RouterTerm) for adapter in adapters(inner)):
        raise InputError("this model has no router; attach GeoAFTConfig(kind='router') first")
    with under("batch"), with_real_device(inner):
        visit_terms(
            inside(model),
            find_sites(inner),
            as_batch(model, batch),
            lambda t, c, pairs: t.compile_on(c.q, c.k, pairs),
        )
    return model
