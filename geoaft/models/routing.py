"""Sending one model's attention modules to `attend`.

Each module gets a private copy of its config that names `attend`. The model's config, which other
models may share, is left alone. So the model goes on building its own masks, and
`set_attn_implementation`, which edits that config, cannot drop the adapter.
"""

import copy
import warnings
from functools import partial
from typing import Any

import torch
from transformers import AttentionInterface, PreTrainedConfig, PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from geoaft.errors import InputError
from geoaft.models.adapter import adapters
from geoaft.models.attending import attend, current, narrowed
from geoaft.models.interface import named_arguments
from geoaft.models.sites import Site
from geoaft.models.unwrapping import ADAPTER

_NAME = "geoaft"
AttentionInterface.register(_NAME, narrowed(attend))


def route(model: PreTrainedModel, sites: list[Site]) -> None:
    """Every site is routed, adapted or not, so that all of them can return their weights."""
    for site in sites:
        _route_module(site.module)
    for block in model.modules():
        if isinstance(block, GradientCheckpointingLayer) and (inside := adapters(block)):
            shares = getattr(inside[0].settings.method, "share_layers", False)
            block.register_forward_pre_hook(_before_sharing_block if shares else _before_block)
    model.base_model.register_forward_pre_hook(_before_model, with_kwargs=True)


def send_to(implementation: str, module: Any) -> None:
    """Make this attention module alone call a function of transformers' attention interface."""
    module.config = copy.copy(module.config)
    module.config._attn_implementation = {"": implementation}  # a plain name reaches sub-configs


def _route_module(module: Any) -> None:
    shared = module.config
    _check_masks(shared)
    send_to(_NAME, module)
    before = partial(_before_attention, shared, named_arguments(type(module)))
    module.register_forward_pre_hook(before, with_kwargs=True)
    module.register_forward_hook(_after_attention)


def _check_masks(shared: PreTrainedConfig) -> None:
    if shared._attn_implementation not in ("sdpa", "eager", None):
        raise InputError(
            f"an adapter cannot read the masks of {shared._attn_implementation!r} attention; "
            "call model.set_attn_implementation('sdpa'), or 'eager'"
        )


def _before_model(
    model: PreTrainedModel, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """GPT-2 keeps `output_attentions` from its layers, so it travels under a second name."""
    return args, {**kwargs, "geoaft_weights": True} if kwargs.get("output_attentions") else kwargs


def _before_block(block: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A reentrant checkpoint trains nothing in a block whose inputs need no gradient."""
    if block.gradient_checkpointing and block.training and args and not args[0].requires_grad:
        return args[0].detach().requires_grad_(), *args[1:]
    return args


def _before_sharing_block(block: Any, args: tuple[Any, ...]) -> None:
    """Each reentrant checkpoint has its own backward pass, and DDP allows a parameter only one.

    So blocks that share parameters take the other kind, which gives the same gradients.
    """
    checkpoint = getattr(block, "_gradient_checkpointing_func", None)
    if checkpoint and getattr(checkpoint, "keywords", {}).get("use_reentrant") is not False:
        block._gradient_checkpointing_func = partial(checkpoint, use_reentrant=False)


def _before_attention(
    shared: PreTrainedConfig,
    named: set[str],
    module: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> None:
    _check_masks(shared)
    if module.config._attn_implementation != _NAME:
        raise InputError(
            "an attention module's own config was changed, which would bypass the adapter; "
            "use model.set_attn_implementation instead"
        )
    if (adapter := getattr(module, ADAPTER, None)) is not None:
        for update in adapter.updates:
            update.follow(module if adapter.enabled else None)
        if module.training and torch.is_grad_enabled():
            _warn_if_frozen(adapter)
    current.is_eager = shared._attn_implementation != "sdpa"
    current.with_weights = bool(kwargs.get("output_attentions") or kwargs.get("geoaft_weights"))
    current.passed_on = [name for name in kwargs if name not in named]
    current.reached = False


def _after_attention(module: Any, args: tuple[Any, ...], output: Any) -> None:
    if not current.reached:
        raise InputError(
            f"{type(module).__name__} is unsupported: it computed its attention without calling "
            "transformers' attention interface, which would bypass the adapter"
        )


def _warn_if_frozen(adapter: torch.nn.Module) -> None:
    if {parameter.requires_grad for parameter in adapter.parameters()} == {False}:
        warnings.warn(
            "the model is training, but its GeoAFT adapter is frozen; to train it, set "
            f"requires_grad on the parameters with '.{ADAPTER}.' in their names",
            stacklevel=1,
        )
