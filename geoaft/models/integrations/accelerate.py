"""Offloaded models: Accelerate leaves a module's tensors on `meta`, except while it runs."""

from typing import Any

import torch
from accelerate.utils import align_module_device, has_offloaded_params
from torch import Tensor, nn


def execution_device(module: nn.Module) -> torch.device:
    hooks: list[Any] = [m._hf_hook for m in module.modules() if has_offloaded_params(m)]
    return torch.device(hooks[0].execution_device) if hooks else next(module.parameters()).device


def with_real_device(model: nn.Module) -> Any:
    """A context in which `model.device`, which is its first parameter's, is not `meta`."""
    return align_module_device(next(m for m in model.modules() if [*m.parameters(recurse=False)]))


def value(module: nn.Module, name: str) -> Tensor:
    """One of the module's own tensors, fetched if it is offloaded."""
    with align_module_device(module):
        tensor: Tensor = getattr(module, name).detach()
    return tensor


def keep_loaded(module: Any) -> None:
    """Stop offloading the module's own tensors, since each offload discards changes to them."""
    if has_offloaded_params(module):
        module._hf_hook.pre_forward(module)
        module._hf_hook.offload = False
