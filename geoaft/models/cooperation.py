"""Keeping the adapter trained, saved and restored when transformers or PEFT is in charge.

Neither library has a place to register an outside adapter. So the methods that would freeze it
or leave it out are extended on the adapted instance, never on its class.
"""

from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from peft import PeftModel
from peft.tuners.tuners_utils import BaseTuner
from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from geoaft.errors import InputError
from geoaft.models import storage
from geoaft.models.adapter import adapters
from geoaft.models.config import GeoAFTConfig
from geoaft.models.lora import peft_adapters
from geoaft.models.state import read_state, write_state
from geoaft.models.trainable import unfreeze
from geoaft.models.unwrapping import pretrained


def extend(model: nn.Module) -> None:
    vars(model)["save_pretrained"] = partial(_save_pretrained, model)
    if isinstance(model, PeftModel):
        vars(model)["load_adapter"] = partial(_load_peft_adapter, model)
    else:
        vars(model)["add_adapter"] = partial(_add_peft_adapter, model)


def _save_pretrained(model: Any, save_directory: str | Path, *args: Any, **kwargs: Any) -> None:
    if not isinstance(model, PeftModel):
        # By default ViT's tensors are saved under old names, which `Trainer` cannot resume from.
        kwargs.setdefault("save_original_format", False)
    save = type(model).save_pretrained
    call = signature(save).bind(model, save_directory, *args, **kwargs)
    save(*call.args, **call.kwargs)
    if call.arguments.get("is_main_process", True):
        names = call.arguments.get("selected_adapters") or peft_adapters(model)
        write_state(pretrained(model), Path(save_directory), names)


def _load_peft_adapter(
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
        read_state(pretrained(model), folder, manifest)
    return type(model).load_adapter(model, model_id, adapter_name, *args, **kwargs)


def _add_peft_adapter(model: Any, *args: Any, **kwargs: Any) -> None:
    """transformers' own way to add a LoRA, which freezes everything else."""
    type(model).add_adapter(model, *args, **kwargs)
    unfreeze(model)


def _on_new_child(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """`get_peft_model` freezes all that is not its own, and then makes the model its child."""
    if isinstance(parent, PeftModel) and child is not None and adapters(child):
        extend(parent)
        unfreeze(pretrained(child.model if isinstance(child, BaseTuner) else child))


register_module_module_registration_hook(_on_new_child)
