"""A model's own modules and tensors, under the names that they have without any adapter."""

from collections.abc import Iterator

from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper, ModulesToSaveWrapper
from torch import Tensor, nn
from transformers import PreTrainedModel

from geoaft.errors import InputError

ADAPTER = "geoaft"
"""The attribute of an attention module that holds its adapter."""


def pretrained(model: nn.Module) -> PreTrainedModel:
    inner = model.get_base_model() if isinstance(model, PeftModel) else model
    if not isinstance(inner, PreTrainedModel):
        raise InputError(
            f"expected a transformers model, or a PeftModel around one; got {type(inner).__name__}."
            " If that wraps such a model, pass the model inside"
        )
    return inner


def own_modules(module: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Like `named_modules`, with each PEFT wrapper replaced by the module that it runs."""
    if isinstance(module, ModulesToSaveWrapper) and module.active_adapters:
        module = module.modules_to_save[module.active_adapters[0]]
    elif isinstance(module, AuxiliaryTrainingWrapper):
        module = module.original_module
    if isinstance(module, BaseTunerLayer):
        module = module.get_base_layer()
    yield path, module
    for name, child in module.named_children():
        if name != ADAPTER:
            yield from own_modules(child, _join(path, name))


def own_tensors(model: PreTrainedModel) -> dict[str, Tensor]:
    """Parameters and persistent buffers."""
    return {
        _join(path, name): tensor
        for path, module in own_modules(model)
        for name, tensor in module.state_dict(keep_vars=True).items()
        if "." not in name
    }


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
