"""Faster forward passes for the layers of a model that a study trains.

Each layer keeps its class and its parameters, and falls back to its own code for any call that the
fast path does not cover. Results differ only by round-off, and by which units dropout draws.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.activations import GELUActivation, GELUTanh, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from geoaft.kernels.allocator import keep_freed_memory
from geoaft.kernels.context import Context
from geoaft.kernels.dispatch import suits_cpu_kernels
from geoaft.kernels.frozen_product import FrozenLinear
from geoaft.kernels.fused import fused_attention
from geoaft.models.attending import (
    NARROW,
    PLAIN_ATTENTION,
    implies_causality,
    narrowed,
    plain_attention,
)
from geoaft.models.routing import send_to
from geoaft.models.sites import Site

_NAME = "geoaft_short"
_GELUS = {GELUActivation: False, GELUTanh: True, NewGELUActivation: True}
"""Whether each is the approximation by tanh."""


def speed_up(model: nn.Module, sites: list[Site]) -> None:
    """Call it last, when the method is in the model. It also tunes the process's allocator."""
    keep_freed_memory()
    for module in model.modules():
        if "forward" not in vars(module) and (forward := _faster_forward(module)):
            vars(module)["forward"] = partial(forward, module)
    attention: Any
    copies = (module for module in model.modules() if NARROW in vars(module))  # as PEFT makes
    for attention in {*(site.module for site in sites), *copies}:
        vars(attention)[PLAIN_ATTENTION] = _attend
        if attention.config._attn_implementation == "sdpa":
            send_to(_NAME, attention)


def _faster_forward(module: Any) -> Callable[..., Tensor] | None:
    kind = type(module)
    if kind is nn.Dropout:
        return _dropout
    if kind is nn.GELU:
        return partial(_gelu, module.approximate == "tanh")
    if kind in _GELUS:
        return partial(_gelu, _GELUS[kind])
    lora = sys.modules.get("peft.tuners.lora")  # it takes seconds to load
    return _lora if lora and kind is lora.Linear and _is_plain_lora(module) else None


def _dropout(layer: nn.Dropout, input: Tensor) -> Tensor:
    if not layer.training:
        return input
    if not (0 < layer.p < 1 and not layer.inplace and suits_cpu_kernels(input)):
        return nn.Dropout.forward(layer, input)
    from geoaft.kernels.cpu.pointwise import dropout

    return dropout(input, layer.p)


def _gelu(by_tanh: bool, layer: nn.Module, input: Tensor) -> Tensor:
    if not suits_cpu_kernels(input):
        return nn.functional.gelu(input, approximate="tanh" if by_tanh else "none")
    from geoaft.kernels.cpu.pointwise import gelu

    return gelu(input, by_tanh)


def _is_plain_lora(layer: Any) -> bool:
    """One adapter, with no bias or variant such as DoRA, whose factors are only weights."""
    factors = [*layer.lora_A.values(), *layer.lora_B.values()]
    return (
        list(layer.lora_A) == layer.active_adapters
        and len(factors) == 2
        and not layer.lora_variant
        and type(layer.base_layer) in (nn.Linear, FrozenLinear, Conv1D)
        and all(
            type(each) is nn.Linear
            and each.bias is None
            and not (each._forward_hooks or each._forward_pre_hooks)
            for each in factors
        )
    )


def _lora(layer: Any, x: Tensor) -> Tensor:
    """The scale goes on the small factor, and the last product adds to the base's output."""
    if layer.disable_adapters or layer.merged:
        return type(layer).forward(layer, x)  # type: ignore[no-any-return]
    (name,), base = layer.active_adapters, layer.base_layer(x)
    low = nn.functional.linear(
        layer.lora_dropout[name](x).flatten(0, -2), layer.lora_A[name].weight
    )
    # Laid out like this, its gradient is a wide product and not a tall one, which is 5× as fast.
    up = layer.lora_B[name].weight.T.contiguous() * layer.scaling[name]
    return torch.addmm(base.flatten(0, -2), low, up).view(base.shape)


def _attend(
    module: nn.Module, q: Tensor, k: Tensor, v: Tensor, attention_mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    """`sdpa`, through our kernel where a mask or dropout makes that the faster."""
    mask, dropout = attention_mask, kwargs.get("dropout", 0.0)
    is_slow = mask.dim() == 4 and mask.dtype == torch.bool if mask is not None else dropout > 0
    has_more = any(kwargs.get(name) is not None for name in ("softcap", "position_bias"))
    is_plain = dropout < 1 and q.dim() == 4 and len(q) == len(k) and not has_more
    if is_slow and is_plain and suits_cpu_kernels(q, k, v):
        scale = q.shape[3] ** -0.5 if kwargs.get("scaling") is None else kwargs["scaling"]
        is_causal = implies_causality(module, q, mask, kwargs.get("is_causal"))
        context = Context(scale, mask, None, is_causal, dropout)
        return fused_attention(q, k, v, context).transpose(1, 2), None
    return plain_attention(module, q, k, v, mask, **kwargs)


AttentionInterface.register(_NAME, narrowed(_attend))
