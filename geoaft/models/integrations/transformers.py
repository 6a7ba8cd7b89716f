"""transformers: `save_pretrained` keeps the adapter, and `from_pretrained` restores it or fails.

A saved config.json has the model type "geoaft", which the Auto classes refuse until this module
has registered it. The model's own config is nested in it, and names a quantisation method
"geoaft". Nothing is quantised: that registry is the one public way to act on a model of any class
once its weights are loaded.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig, PreTrainedModel
from transformers.quantizers.auto import (
    AutoHfQuantizer,
    register_quantization_config,
    register_quantizer,
)
from transformers.quantizers.base import HfQuantizer
from transformers.utils import CONFIG_NAME
from transformers.utils.quantization_config import QuantizationConfigMixin

from geoaft import files
from geoaft.errors import InputError
from geoaft.models import hub
from geoaft.models.state import write_state
from geoaft.models.switching import set_enabled
from geoaft.models.trainable import print_trainable_parameters, unfreeze
from geoaft.models.unwrapping import ADAPTER, own_tensors, pretrained

_NAME = "geoaft"
_STUB = "configuration_geoaft"
"""A module in the saved folder. It imports this one, given `trust_remote_code=True`."""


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
        if not weights or weights.get("quant_method") != _NAME:
            base["quantization_config"] = _Marker(weights=weights, peft_adapters=names).to_dict()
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
    config = {"model_type": _NAME, "auto_map": {"AutoConfig": f"{_STUB}.SavedConfig"}} | values
    files.write(folder / f"{_STUB}.py", f"from {__name__} import SavedConfig\n".encode())
    files.write(folder / CONFIG_NAME, f"{json.dumps(config, indent=2)}\n".encode())


class SavedConfig(PreTrainedConfig):  # type: ignore[no-untyped-call]
    """Reads a saved config.json, and gives the model's own config."""

    model_type = _NAME

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if "base" not in config_dict:
            raise InputError(
                "this folder holds a GeoAFT and a PEFT adapter, but no model; load the base "
                "model, and call geoaft.load_adapter(model, folder)"
            )
        base = config_dict["base"]
        return CONFIG_MAPPING[base["model_type"]].from_dict(base, **kwargs)


@dataclass
class _Marker(QuantizationConfigMixin):
    quant_method: Any = _NAME
    weights: dict[str, Any] | None = None
    """The model's own quantisation config, whose place this takes."""
    peft_adapters: Sequence[str] = ()
    """Each is in a folder of its name."""


class _Unquantised(HfQuantizer):
    is_trainable = True

    def is_serializable(self) -> bool:
        return True

    def postprocess_model(self, model: PreTrainedModel, **kwargs: Any) -> None:
        self.remove_quantization_config(model)  # type: ignore[no-untyped-call]


class _Restorer(_Unquantised):
    def __new__(cls, marker: _Marker, **options: Any) -> Any:
        """The quantiser that the weights need, which then restores the adapter."""
        if marker.weights is None:
            quantizer = _Unquantised(marker, **options)
        else:
            quantizer = AutoHfQuantizer.from_config(marker.weights, **options)
        vars(quantizer)["preprocess_model"] = partial(_before_weights, quantizer, marker)
        return quantizer


def _before_weights(quantizer: HfQuantizer, marker: _Marker, model: Any, **options: Any) -> None:
    del quantizer.preprocess_model
    quantizer.preprocess_model(model, **options)
    later = [rf"\.{re.escape(name)}(\.|$)" for name in (ADAPTER, *marker.peft_adapters)]
    ignored = model._keys_to_ignore_on_load_unexpected or ()
    model._keys_to_ignore_on_load_unexpected = {*ignored, *later}
    folder = hub.folder_beside(Path(options["checkpoint_files"][0]), model.name_or_path)
    vars(quantizer)["postprocess_model"] = partial(_after_weights, quantizer, folder)


def _after_weights(quantizer: HfQuantizer, folder: Path, model: Any) -> None:
    from geoaft.models.saving import restore_adapter  # which imports this module

    del quantizer.postprocess_model
    quantizer.postprocess_model(model)
    restore_adapter(model, folder)


AutoConfig.register(_NAME, SavedConfig)
register_quantization_config(_NAME)(_Marker)
register_quantizer(_NAME)(_Restorer)
