"""A model's own modules and tensors, under the names that they have without any adapter."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper, ModulesToSaveWrapper
from torch import Tensor, nn
from transformers import PreTrainedModel

from geoaft.errors import InputError
from geoaft.models.integrations.sentence_transformers import inside

ADAPTER = "geoaft"
"""The attribute of an attention module that holds its adapter."""


class Slot(NamedTuple):
    """Where a tensor is held. Offloading replaces the tensor, and leaves its slot."""

    module: nn.Module
    name: str

    @property
    def tensor(self) -> Tensor:
        tensor: Tensor = getattr(self.module, self.name)
        return tensor


def pretrained(model: nn.Module) -> PreTrainedModel:
    inner = inside(model)
    inner = inner.get_base_model() if isinstance(inner, PeftModel) else inner
    if not isinstance(inner, PreTrainedModel):
        raise InputError(
            "expected a transformers model, or a PeftModel or SentenceTransformer around one; got "
            f"{type(inner).__name__}. If that wraps such a model, pass the model inside"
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
    return {name: slot.tensor for name, slot in own_slots(model).items()}


def own_slots(model: PreTrainedModel) -> dict[str, Slot]:
    return slots(own_modules(model))


def slots(modules: Iterable[tuple[str, nn.Module]]) -> dict[str, Slot]:
    """Of parameters and persistent buffers."""
    return {
        _join(path, name): Slot(module, name)
        for path, module in modules
        for name in module.state_dict(keep_vars=True)
        if isinstance(getattr(module, name, None), Tensor)
    }


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
