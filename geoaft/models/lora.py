"""The PEFT adapters that are saved in the same folder as a GeoAFT adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model_state_dict
from peft.utils import CONFIG_NAME, SAFETENSORS_WEIGHTS_NAME
from torch import Tensor, nn

from geoaft.errors import InputError, under
from geoaft.models import storage


def peft_adapters(model: nn.Module) -> list[str]:
    """Their names, the active one first."""
    active = model.active_adapters if isinstance(model, PeftModel) else []
    return sorted(getattr(model, "peft_config", ()), key=lambda name: name not in active)


def with_peft_adapters(model: nn.Module, folder: Path, names: Sequence[str]) -> nn.Module:
    """The model with these adapters loaded and trainable, wrapped in a PeftModel if it had none."""
    homes = {name: folder if name == "default" else folder / name for name in names}
    saved = {name: _read(home) for name, home in homes.items()}
    training, brought_own = model.training, bool(peft_adapters(model))
    for name, home in homes.items():
        with under(file=home / SAFETENSORS_WEIGHTS_NAME):
            if not brought_own:
                model = _load(model, home, name).train(training)
            if (key := _first_difference(model, name, saved[name])) is not None:
                raise InputError(
                    f"this model's PEFT adapter differs from the saved one in {key}; "
                    "pass the base model, and both are loaded"
                    if brought_own
                    else f"{key} is missing or extra; save the adapter again"
                )
    return model


def _read(home: Path) -> dict[str, Tensor]:
    # PEFT would take a folder that lacks a file for the name of a repository.
    if not (home / CONFIG_NAME).is_file():
        raise InputError(
            f"{home / CONFIG_NAME}: no such file; the adapter was trained beside a PEFT adapter, "
            "so give the whole folder that save_adapter wrote"
        )
    return storage.read_tensors(home / SAFETENSORS_WEIGHTS_NAME)


def _load(model: nn.Module, home: Path, name: str) -> PeftModel:
    # PEFT's strict check refuses some of its own saves, such as those with bias="all".
    lenient: dict[str, Any] = {"strict_adapter_check": "ignore"}
    try:
        if isinstance(model, PeftModel):
            model.load_adapter(home, name, **lenient)
            return model
        return PeftModel.from_pretrained(model, home, name, is_trainable=True, **lenient)
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"PEFT cannot load this adapter onto the model: {error}") from error


def _first_difference(model: Any, name: str, saved: dict[str, Tensor]) -> str | None:
    if name not in model.peft_config:
        return f"its name, which should be {name!r}"
    state = get_peft_model_state_dict(model, adapter_name=name, save_embedding_layers=False)
    held, saved = _unprefixed(state), _unprefixed(saved)
    for key, tensor in held.items():
        if key not in saved or not torch.equal(tensor, saved[key].to(tensor)):
            return key
    # Other extra tensors are embeddings, which PEFT saves whole if they were resized or targeted.
    return next((key for key in saved if key not in held and ".lora_" in key), None)


def _unprefixed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix("base_model.model."): tensor for key, tensor in tensors.items()}
