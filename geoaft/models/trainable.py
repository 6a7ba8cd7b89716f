"""Which of a model's tensors train beside the adapter, and so are saved with it."""

from torch import Tensor, nn
from transformers import PreTrainedModel

from geoaft.errors import InputError, unknown
from geoaft.models.adapter import adapters
from geoaft.models.architectures import TASK_HEADS
from geoaft.models.integrations.accelerate import keep_loaded
from geoaft.models.unwrapping import Slot, own_modules, own_slots, own_tensors


def unfreeze(model: PreTrainedModel) -> None:
    """Make the adapter and its `modules_to_save` trainable."""
    for adapter in adapters(model):
        adapter.requires_grad_()
    for slot in _in_modules_to_save(model).values():
        keep_loaded(slot.module)
        if isinstance(slot.tensor, nn.Parameter):
            slot.tensor.requires_grad_()


def print_trainable_parameters(model: nn.Module) -> None:
    """Print how many parameters train, in PEFT's format."""
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    total = sum(p.numel() for p in model.parameters())
    print(
        f"trainable params: {trainable:,d} || all params: {total:,d} || "
        f"trainable%: {100 * trainable / total:.4f}"
    )


def trained_tensors(model: PreTrainedModel) -> dict[str, Tensor]:
    """Those of `modules_to_save`, and any other that the user has unfrozen."""
    unfrozen = {name: t for name, t in own_tensors(model).items() if t.requires_grad}
    return unfrozen | {name: slot.tensor for name, slot in _in_modules_to_save(model).items()}


def _in_modules_to_save(model: PreTrainedModel) -> dict[str, Slot]:
    names = adapters(model)[0].settings.placement.modules_to_save
    chosen = TASK_HEADS if names is None else [p for name in names for p in _paths(model, name)]
    prefixes = tuple(f"{path}." for path in chosen)
    return {name: slot for name, slot in own_slots(model).items() if name.startswith(prefixes)}


def _paths(model: PreTrainedModel, name: str) -> list[str]:
    """As in PEFT, a name matches the end of a module's path."""
    paths = [path for path, _ in own_modules(model) if path]
    if found := [path for path in paths if f".{path}".endswith(f".{name}")]:
        return found
    last_parts = {path.rpartition(".")[2] for path in paths}
    raise InputError(unknown("module", name, last_parts), "modules_to_save")
