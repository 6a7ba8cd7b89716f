"""What makes `from_pretrained` restore an adapter. It may load while PEFT is half imported.

A saved config.json has the model type "geoaft", which the Auto classes refuse until this module
has registered it. The model's own config is nested in it, and names a quantisation method
"geoaft". Nothing is quantised: that registry is the one public way to act on a model of any class
once its weights are loaded.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig, PreTrainedModel
from transformers.quantizers.auto import (
    AutoHfQuantizer,
    register_quantization_config,
    register_quantizer,
)
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from geoaft.errors import InputError
lazy from geoaft.models import hub
lazy from geoaft.models.saving import restore_adapter
lazy from geoaft.models.unwrapping import ADAPTER

NAME = "geoaft"


class SavedConfig(PreTrainedConfig):  # type: ignore[no-untyped-call]
    """Reads a saved config.json, and gives the model's own config."""

    model_type = NAME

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
class Marker(QuantizationConfigMixin):
    quant_method: Any = NAME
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
    def __new__(cls, marker: Marker, **options: Any) -> Any:
        """The quantiser that the weights need, which then restores the adapter."""
        if marker.weights is None:
            quantizer = _Unquantised(marker, **options)
        else:
            quantizer = AutoHfQuantizer.from_config(marker.weights, **options)
        vars(quantizer)["preprocess_model"] = partial(_before_weights, quantizer, marker)
        return quantizer


def _before_weights(quantizer: HfQuantizer, marker: Marker, model: Any, **options: Any) -> None:
    del quantizer.preprocess_model
    quantizer.preprocess_model(model, **options)
    later = [rf"\.{re.escape(name)}(\.|$)" for name in (ADAPTER, *marker.peft_adapters)]
    ignored = model._keys_to_ignore_on_load_unexpected or ()
    model._keys_to_ignore_on_load_unexpected = {*ignored, *later}
    folder = hub.folder_beside(Path(options["checkpoint_files"][0]), model.name_or_path)
    vars(quantizer)["postprocess_model"] = partial(_after_weights, quantizer, folder)


def _after_weights(quantizer: HfQuantizer, folder: Path, model: Any) -> None:
    del quantizer.postprocess_model
    quantizer.postprocess_model(model)
    restore_adapter(model, folder)


AutoConfig.register(NAME, SavedConfig)
register_quantization_config(NAME)(Marker)
register_quantizer(NAME)(_Restorer)
