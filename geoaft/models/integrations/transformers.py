"""transformers: `save_pretrained` keeps the adapter, and `from_pretrained` restores it or fails."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import CONFIG_NAME

from geoaft import files
from geoaft.errors import InputError
from geoaft.models.adapter import adapters
from geoaft.models.integrations.transformers_registry import NAME, Marker, SavedConfig
from geoaft.models.state import write_state
from geoaft.models.switching import set_enabled
from geoaft.models.trainable import print_trainable_parameters, unfreeze
from geoaft.models.unwrapping import ADAPTER, own_tensors, pretrained

_STUB = "configuration_geoaft"
"""A module in the saved folder. It imports geoaft, given `trust_remote_code=True`."""


def extend(model: PreTrainedModel) -> None:
    """Extend the methods that would freeze the adapter or leave it out, on this instance alone."""
    vars(model).update(
        save_pretrained=partial(_save_pretrained, model),
        add_adapter=partial(_keeping_trainable, model, "add_adapter"),
        load_adapter=partial(_keeping_trainable, model, "load_adapter"),
        disable_adapters=partial(_switch, model, False),
        enable_adapters=partial(_switch, model, True),
        print_trainable_parameters=partial(print_trainable_parameters, model),
    )
    for part in model.modules():
        if part is not model and isinstance(part, PreTrainedModel) and adapters(part):
            vars(part)["save_pretrained"] = _refuse_to_save_part


def _refuse_to_save_part(*args: Any, **kwargs: Any) -> None:
    raise InputError(
        "this is part of an adapted model, and would be saved without its adapter; save the whole "
        "model, which AutoModel can then load without its head"
    )


def has_peft_adapter(model: Any) -> bool:
    """Whether one was added with the model's own `add_adapter` or `load_adapter`."""
    return bool(getattr(model, "_hf_peft_config_loaded", False))


def save_adapters(model: nn.Module, folder: Path) -> None:
    """Ours and the active one of PEFT's, which transformers saves as the default."""
    inner = pretrained(model)
    type(inner).save_pretrained(inner, folder)
    write_state(model, folder, ["default"])
    mark_as_adapters_only(folder)


def mark_as_adapters_only(folder: Path) -> None:
    """In a folder with no config, `from_pretrained` would load PEFT's adapter and not ours."""
    if not (folder / CONFIG_NAME).exists():
        _write_config(folder, {})


def _keeping_trainable(model: PreTrainedModel, method: str, *args: Any, **kwargs: Any) -> Any:
    result = getattr(type(model), method)(model, *args, **kwargs)
    unfreeze(model)
    return result


def _switch(model: PreTrainedModel, enabled: bool) -> None:
    if has_peft_adapter(model):
        (type(model).enable_adapters if enabled else type(model).disable_adapters)(model)
    set_enabled(model, enabled)


def _save_pretrained(model: Any, save_directory: str | Path, *args: Any, **kwargs: Any) -> None:
    # By default ViT's tensors are saved under old names, which `Trainer` cannot resume from.
    kwargs.setdefault("save_original_format", False)
    save, folder = type(model).save_pretrained, Path(save_directory)
    given = signature(save).bind(model, save_directory, *args, **kwargs).arguments
    if given.get("push_to_hub"):
        raise InputError(
            "this would upload the model without its adapter; call model.push_to_hub(name)",
            "push_to_hub",
        )
    is_main = model.should_save_on_this_rank(given.get("is_main_process", True))
    if has_peft_adapter(model) and getattr(model, "is_quantized", False):
        # Quantised weights cannot be taken out of PEFT's layers.
        if is_main:
            save_adapters(model, folder)
        return
    names = model.active_adapters() if has_peft_adapter(model) else []
    if names:
        save(model, folder / names[0], is_main_process=is_main)
        kwargs["state_dict"] = _with_plain_names(model)
    with _as_if_without_peft(model):
        save(model, save_directory, *args, **kwargs)
    if is_main:
        write_state(model, folder, names, whole_model=True)
        base = json.loads((folder / CONFIG_NAME).read_bytes())
        weights = base.get("quantization_config")
        if not weights or weights.get("quant_method") != NAME:
            base["quantization_config"] = Marker(weights=weights, peft_adapters=names).to_dict()
        _write_config(folder, {"base": base})


def _with_plain_names(model: PreTrainedModel) -> dict[str, Tensor]:
    """The base model's tensors, for `from_pretrained`, and those that train, for `Trainer`."""
    own, everything = own_tensors(model), model.state_dict(keep_vars=True)
    plain = set(own.values())
    added = {
        name: tensor.clone() if tensor in plain else tensor
        for name, tensor in everything.items()
        if name not in own and (tensor.requires_grad or f".{ADAPTER}." in name)
    }
    return {name: tensor.detach() for name, tensor in (own | added).items()}


@contextmanager
def _as_if_without_peft(model: Any) -> Iterator[None]:
    """Or transformers saves PEFT's adapter alone, from which no loader would restore ours."""
    before, model._hf_peft_config_loaded = has_peft_adapter(model), False
    try:
        yield
    finally:
        model._hf_peft_config_loaded = before


def _write_config(folder: Path, values: dict[str, Any]) -> None:
    config = {"model_type": NAME, "auto_map": {"AutoConfig": f"{_STUB}.SavedConfig"}} | values
    files.write(
        folder / f"{_STUB}.py", f"from {SavedConfig.__module__} import SavedConfig\n".encode()
    )
    files.write(folder / CONFIG_NAME, f"{json.dumps(config, indent=2)}\n".encode())
