"""PEFT: its adapters and GeoAFT's train, switch off, save and load together.

It has no place to register an outside adapter. So the methods that would leave ours out are
extended on each PeftModel that holds one, never on the class.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, get_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTuner
from peft.utils import CONFIG_NAME, SAFETENSORS_WEIGHTS_NAME
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from geoaft.errors import InputError, under
from geoaft.models import storage
from geoaft.models.adapter import adapters
from geoaft.models.config import GeoAFTConfig
from geoaft.models.integrations import trl
from geoaft.models.integrations.transformers import mark_as_adapters_only
from geoaft.models.sites import find_sites
from geoaft.models.state import read_state, write_state
from geoaft.models.switching import disable_adapter, set_enabled
from geoaft.models.trainable import unfreeze
from geoaft.models.unwrapping import ADAPTER, pretrained


def extend(model: nn.Module) -> None:
    """Extend the PeftModel: this one, or one that is put around this model later."""
    vars(pretrained(model))["geoaft_watch"] = _watch()
    if isinstance(model, PeftModel):
        _extend(model, model.base_model)


class _Watch:
    """A model is not told when PEFT wraps it, so torch's hook on new child modules tells us."""

    def __init__(self) -> None:
        register_module_module_registration_hook(_on_new_child)

    def __reduce__(self) -> tuple[Any, ...]:
        """An adapted model that is unpickled in a new process needs the hook there too."""
        return _watch, ()


@cache
def _watch() -> _Watch:
    return _Watch()


def _on_new_child(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """PEFT freezes all that is not its own: before it adds the model, or else its embeddings."""
    if not isinstance(parent, PeftModel) or name not in ("base_model", "word_embeddings"):
        return
    base: Any = child if name == "base_model" else parent.base_model
    if adapters(base):
        inner = pretrained(base.model if isinstance(base, BaseTuner) else base)
        _extend(parent, base)
        _follow_replication(inner)
        unfreeze(inner)


def _follow_replication(model: Any) -> None:
    """`layer_replication` copies layers with their adapters, which then need their new places."""
    adapted = [site for site in find_sites(model) if hasattr(site.module, ADAPTER)]
    found = [getattr(site.module, ADAPTER) for site in adapted]
    if [adapter.name for adapter in found] == [site.name for site in adapted]:
        return
    options = found[0].settings.to_dict()
    if options.get("share_layers"):
        raise InputError(
            "replicated layers would not share one geometry; load the base model again, and "
            "attach after get_peft_model",
            "share_layers",
        )
    settings = GeoAFTConfig(**options | {"layers": sorted({site.layer for site in adapted})})
    for site, adapter in zip(adapted, found, strict=True):
        adapter.name, adapter.settings = site.name, settings


def _extend(model: PeftModel, base: nn.Module) -> None:
    vars(model).update(
        save_pretrained=partial(_save_pretrained, model),
        load_adapter=partial(_load_adapter, model),
        disable_adapter=partial(_disable_adapter, model),
    )
    if isinstance(base, BaseTuner):
        vars(base).update(
            disable_adapter_layers=partial(_switch, base, False),
            enable_adapter_layers=partial(_switch, base, True),
        )
    trl.extend(model)


@contextmanager
def _disable_adapter(model: PeftModel) -> Iterator[None]:
    with disable_adapter(model), type(model).disable_adapter(model):
        yield


def _switch(tuner: BaseTuner, enabled: bool) -> None:
    (type(tuner).enable_adapter_layers if enabled else type(tuner).disable_adapter_layers)(tuner)
    set_enabled(tuner, enabled)


def _save_pretrained(model: PeftModel, save_directory: str, *args: Any, **kwargs: Any) -> None:
    save = type(model).save_pretrained
    given = signature(save).bind(model, save_directory, *args, **kwargs).arguments
    save(model, save_directory, *args, **kwargs)
    if given.get("is_main_process", True):
        names = given.get("selected_adapters") or peft_adapters(model)
        write_state(model, Path(save_directory), names)
        mark_as_adapters_only(Path(save_directory))


def _load_adapter(
    model: PeftModel, model_id: str | Path, adapter_name: str, *args: Any, **kwargs: Any
) -> Any:
    """Reloading an adapter that the model already has is how `Trainer` resumes."""
    folder = Path(model_id)
    if adapter_name != "default" and folder.name == adapter_name:
        folder = folder.parent
    if adapter_name in model.peft_config and (folder / storage.MANIFEST).is_file():
        manifest = storage.read_manifest(folder)
        if GeoAFTConfig(**manifest.config) != adapters(model)[0].settings:
            raise InputError(
                f"{folder} holds a GeoAFT adapter with another config than the attached one; "
                f"attach GeoAFTConfig(**{manifest.config})"
            )
        read_state(model, folder, manifest)
    return type(model).load_adapter(model, model_id, adapter_name, *args, **kwargs)


def peft_adapters(model: nn.Module) -> list[str]:
    """Their names, the active one first."""
    active = model.active_adapters if isinstance(model, PeftModel) else []
    return sorted(getattr(model, "peft_config", ()), key=lambda name: name not in active)


def with_peft_adapters(
    model: nn.Module, folder: Path, manifest: storage.Manifest, *, wrap: bool
) -> nn.Module:
    """The model with the saved adapters, trainable: in a PeftModel, or else in place."""
    at_top = None if manifest.whole_model else "default"
    homes = {name: folder if name == at_top else folder / name for name in manifest.peft_adapters}
    saved = {name: _read(home) for name, home in homes.items()}
    training, brought_own = model.training, bool(peft_adapters(model))
    for name, home in homes.items():
        with under(file=home / SAFETENSORS_WEIGHTS_NAME):
            if not brought_own:
                model = _load(model, home, name, wrap).train(training)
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


def _load(model: Any, home: Path, name: str, wrap: bool) -> Any:
    # PEFT's strict check refuses some of its own saves, such as those with bias="all".
    lenient: dict[str, Any] = {"strict_adapter_check": "ignore"}
    try:
        if isinstance(model, PeftModel):
            model.load_adapter(home, name, **lenient)
            return model
        if not wrap:
            first = next(iter(peft_adapters(model)), name)
            model.load_adapter(str(home), name, is_trainable=True)
            model.set_adapter(first)
            return model
        # PEFT refuses to load a prompt as trainable.
        is_prompt = PeftConfig.from_pretrained(str(home)).is_prompt_learning
        model = PeftModel.from_pretrained(model, home, name, is_trainable=not is_prompt, **lenient)
        if is_prompt:
            model.prompt_encoder.requires_grad_()
        return model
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
