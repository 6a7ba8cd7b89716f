"""`save_adapter` and `load_adapter`."""

from os import PathLike
from pathlib import Path

from peft import PeftModel
from torch import nn

from geoaft.errors import InputError, under
from geoaft.models import storage
from geoaft.models.adapter import adapters
from geoaft.models.attaching import attach
from geoaft.models.config import GeoAFTConfig
from geoaft.models.fingerprint import Fingerprint
from geoaft.models.lora import peft_adapters, with_peft_adapters
from geoaft.models.rollback import all_or_nothing
from geoaft.models.state import read_state, write_state
from geoaft.models.unwrapping import pretrained


def save_adapter(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Save all that trains: the adapter, a task head, and a PeftModel's own adapters."""
    inner, folder = pretrained(model), Path(folder)
    if not adapters(inner):
        raise InputError("this model has no GeoAFT adapter to save; call geoaft.attach first")
    if folder.is_file():
        raise InputError(f"{folder} is a file; give a folder to save the adapter in")
    if not peft_adapters(model):
        write_state(inner, folder, peft_adapters=())
    # In both cases `save_pretrained` writes PEFT's adapters, and `attach` has extended it.
    elif isinstance(model, PeftModel) or getattr(model, "_hf_peft_config_loaded", False):
        model.save_pretrained(str(folder))  # type: ignore[operator]
    else:
        raise InputError(
            "this model holds PEFT layers that would be left out of the save; "
            "pass the PeftModel that get_peft_model returned"
        )


def load_adapter(
    model: nn.Module, folder: str | PathLike[str], *, check_base: bool = True
) -> nn.Module:
    """Attach a saved adapter to its base model, ready to run or to train further.

    Use the result: it is a PeftModel around `model` if a PEFT adapter was saved too.
    `check_base=False` accepts other weights of the same shape, such as a quantised copy.
    """
    inner, folder = pretrained(model), Path(folder)
    manifest = storage.read_manifest(folder)
    with under("config", file=folder / storage.MANIFEST):
        config = GeoAFTConfig(**manifest.config)
    with all_or_nothing(model), under(file=folder):
        manifest.base.check_architecture(Fingerprint.of(inner, manifest.model_tensors))
        model = with_peft_adapters(model, folder, manifest.peft_adapters)
        if check_base:
            # Taken anew, as PEFT may have put saved modules in place of the model's own.
            manifest.base.check_weights(Fingerprint.of(inner, manifest.model_tensors))
        read_state(pretrained(attach(model, config)), folder, manifest)
    return model
