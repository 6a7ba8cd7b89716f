"""Which of a model's tensors train beside the adapter, and so are saved with it."""

from torch import Tensor, nn
from transformers import PreTrainedModel

from geoaft.errors import InputError, unknown
from geoaft.models.adapter import adapters
from geoaft.models.architectures import TASK_HEADS
from geoaft.models.unwrapping import own_modules, own_tensors


def unfreeze(model: PreTrainedModel) -> None:
    """Make the adapter and its `modules_to_save` trainable."""
    for adapter in adapters(model):
        adapter.requires_grad_()
    for tensor in _in_modules_to_save(model).values():
        if isinstance(tensor, nn.Parameter):
            tensor.requires_grad_()


def trained_tensors(model: PreTrainedModel) -> dict[str, Tensor]:
    """Those of `modules_to_save`, and any other that the user has unfrozen."""
    unfrozen = {name: t for name, t in own_tensors(model).items() if t.requires_grad}
    return unfrozen | _in_modules_to_save(model)


def _in_modules_to_save(model: PreTrainedModel) -> dict[str, Tensor]:
    names = adapters(model)[0].settings.placement.modules_to_save
    chosen = TASK_HEADS if names is None else [p for name in names for p in _paths(model, name)]
    prefixes = tuple(f"{path}." for path in chosen)
    return {name: t for name, t in own_tensors(model).items() if name.startswith(prefixes)}


def _paths(model: PreTrainedModel, name: str) -> list[str]:
    """As in PEFT, a name matches the end of a module's path."""
    paths = [path for path, _ in own_modules(model) if path]
    if found := [path for path in paths if f".{path}".endswith(f".{name}")]:
        return found
    last_parts = {path.rpartition(".")[2] for path in paths}
    raise InputError(unknown("module", name, last_parts), "modules_to_save")
