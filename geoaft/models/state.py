"""Moving an attached adapter's tensors to and from a folder."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.models import storage
from geoaft.models.adapter import adapters
from geoaft.models.fingerprint import Fingerprint
from geoaft.models.integrations import accelerate
from geoaft.models.integrations.sentence_transformers import other_modules
from geoaft.models.trainable import trained_tensors
from geoaft.models.unsupplied import note, unsupplied
from geoaft.models.unwrapping import Slot, own_slots, pretrained, slots

_OWN = "model."
"""Before the name of one of the model's own tensors, in the tensor file."""


def write_state(
    model: nn.Module, folder: Path, peft_adapters: Iterable[str], *, whole_model: bool = False
) -> None:
    inner = pretrained(model)
    own, others = own_slots(inner), slots(other_modules(model))
    trained = [*trained_tensors(inner), *(n for n, s in others.items() if s.tensor.requires_grad)]
    frozen = sorted(((unsupplied(inner) & own.keys()) | others.keys()) - set(trained))
    manifest = storage.Manifest(
        config=adapters(inner)[0].settings.to_dict(),
        base=Fingerprint.of(inner, skipping={*trained, *frozen}),
        model_tensors=tuple(trained),
        frozen_tensors=tuple(frozen),
        peft_adapters=tuple(peft_adapters),
        whole_model=whole_model,
    )
    own |= others
    values = {_OWN + name: accelerate.value(*own[name]) for name in manifest.replaced}
    storage.write(folder, manifest, values | adapter_tensors(inner))


def read_state(
    model: nn.Module, folder: Path, manifest: storage.Manifest, *, any_head: bool = False
) -> None:
    """Fill the attached adapter. Nothing is written until every check has passed.

    With `any_head`, the model's own tensors are skipped where it has no place for them.
    """
    inner = pretrained(model)
    own = own_slots(inner) | slots(other_modules(model))
    saved = storage.read_tensors(folder / storage.TENSORS)
    # A task head puts this prefix before the names of the base model's tensors.
    prefix = f"{inner.base_model_prefix}."
    places: dict[str, Slot] = {}
    frozen: dict[str, str] = {}
    for name in manifest.replaced:
        key = _OWN + name
        here = next((n for n in (name, prefix + name, name.removeprefix(prefix)) if n in own), None)
        if here is None and not any_head and name in manifest.model_tensors:
            raise InputError(
                f"the adapter was trained with {name}, which {type(model).__name__} does not "
                "have; load the model with the class that it was trained as"
            )
        if here is None or (
            any_head and key in saved and saved[key].shape != own[here].tensor.shape
        ):
            saved.pop(key, None)
            continue
        places[key] = own[here]
        if name in manifest.frozen_tensors:
            frozen[key] = here
    storage.check_tensors(folder, manifest, saved, _targets(inner, places))
    for slot in places.values():
        accelerate.keep_loaded(slot.module)
    with torch.no_grad():
        for key, target in _targets(inner, places).items():
            target.copy_(saved[key])
            # What is trainable is saved, so this also keeps it in the next save.
            if isinstance(target, nn.Parameter) and key not in frozen:
                target.requires_grad_()
    note(inner, frozen.values())


def _targets(model: nn.Module, places: dict[str, Slot]) -> dict[str, Tensor]:
    return adapter_tensors(model) | {key: slot.tensor for key, slot in places.items()}


def holds_state(model: nn.Module, folder: Path) -> bool:
    """Whether the attached adapter has the saved values."""
    saved = storage.read_tensors(folder / storage.TENSORS)
    return all(
        name in saved and torch.equal(tensor, saved[name].to(tensor))
        for name, tensor in adapter_tensors(model).items()
    )


def adapter_tensors(model: nn.Module) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for adapter in adapters(model):
        tensors |= adapter.state_dict(prefix=f"{adapter.name}.", keep_vars=True)
    return tensors
