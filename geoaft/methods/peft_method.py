"""`peft`: a method of the PEFT library, by its configuration alone."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import Field, fields
from typing import Annotated, Any, Self

import torch
from pydantic import ConfigDict, PrivateAttr
from torch import nn
lazy from peft import PEFT_TYPE_TO_CONFIG_MAPPING, PromptLearningConfig, get_peft_model

from geoaft.errors import InputError, unknown
from geoaft.methods.method import Method
from geoaft.options import Earlier

_NOT_OPTIONS = {"peft_type", "task_type", "inference_mode", "peft_version", "auto_mapping"}
_OWN_LOOP = {"ADALORA", "ADAPTION_PROMPT", "POLY", "SHADOW", "TRAINABLE_TOKENS", "XLORA"}
_OWN_INPUTS = {"CARTRIDGE", "CPT", "MULTITASK_PROMPT_TUNING"}
PEFT_MODEL = "_peft_model"
"""The attribute of a wrapped model that holds its PeftModel, which can save the adapter."""


class Peft(Method):
    """Beside `peft_type`, `lr` and `train_mode`, its options are those of that type's config."""

    model_config = ConfigDict(extra="allow")

    peft_type: str
    """Such as LORA, IA3 or VERA."""
    train_mode: Annotated[bool, Earlier(False)] = True
    """Whether the adapter's own dropout and sampling are on while it trains."""

    _from_lock: bool = PrivateAttr(False)

    def model_post_init(self, context: Any) -> None:
        self._from_lock = bool(context and context.get("from_lock"))

    @property
    def from_lock(self) -> bool:
        """Its options were checked when they were frozen, so a job need not try them again."""
        return self._from_lock

    @property
    def options(self) -> dict[str, Any]:
        """What is handed to PEFT, which works out `fan_in_fan_out` for each layer."""
        return {k: v for k, v in (self.model_extra or {}).items() if k != "fan_in_fan_out"}

    @classmethod
    def specialise(cls, values: Mapping[str, Any]) -> type[Self]:
        if "peft_type" not in values:
            return cls
        known = config_fields(values["peft_type"])
        for key in values.keys() - known.keys() - cls.model_fields.keys():
            raise InputError(unknown(f"{values['peft_type']} option", key, known), key)
        return cls

    def scaled(self, budget: float) -> Self:
        if budget == 1:
            return self
        if not isinstance(rank := self.options.get("r"), int):
            raise InputError("a budget other than 1 scales `r`; give this method one", "budget")
        return self.model_copy(update={"r": max(1, round(rank * budget))})

    def trains_with_dropout(self) -> bool:
        return self.train_mode

    def role(self) -> str | None:
        return "lora" if self.peft_type.upper() == "LORA" else None

    def needs_whole_model(self) -> bool:
        return issubclass(_config_class(self.peft_type), PromptLearningConfig)

    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        """A prompt lives in the PeftModel. Other types change the model, which runs faster bare."""
        options = deepcopy(self.options)
        if self.needs_whole_model():
            options = self._prompt_defaults(model) | options
        devices = [model.device] if model.device.type == "cuda" else []
        with torch.random.fork_rng(devices=devices), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out is set to")  # PEFT sets it itself
            torch.manual_seed(generator.initial_seed())  # PEFT draws from the global generator
            try:
                wrapped: nn.Module = get_peft_model(model, _config_class(self.peft_type)(**options))
            except Exception as error:  # PEFT leaves many values to fail where they are used
                raise InputError(f"PEFT refuses these options: {error}") from None
        vars(model)[PEFT_MODEL] = wrapped
        return wrapped if self.needs_whole_model() else model

    def _prompt_defaults(self, model: Any) -> dict[str, Any]:
        found: dict[str, Any] = {"task_type": _task_type(model)}
        if self.peft_type.upper() != "PREFIX_TUNING":
            # PEFT would also make a prompt for the decoder, and never read it.
            found["num_transformer_submodules"] = 1
        if self.options.get("prompt_tuning_init") == "TEXT":
            found["tokenizer_name_or_path"] = model.name_or_path
        return found


def _task_type(model: Any) -> str:
    if model.get_output_embeddings() is None:
        return "FEATURE_EXTRACTION"
    return "SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM"


def config_fields(peft_type: object) -> dict[str, Field[Any]]:
    """The options of a type's PEFT config."""
    found = fields(_config_class(peft_type))
    return {field.name: field for field in found if field.name not in _NOT_OPTIONS}


def _config_class(name: object) -> Any:
    classes = {
        kind.value: config
        for kind, config in PEFT_TYPE_TO_CONFIG_MAPPING.items()
        if kind.value not in _OWN_LOOP | _OWN_INPUTS
    }
    if str(name).upper() in {kind.value for kind in PEFT_TYPE_TO_CONFIG_MAPPING} - classes.keys():
        raise InputError(f"{name} needs inputs or a training loop of its own", "peft_type")
    if str(name).upper() not in classes:
        raise InputError(unknown("type", name, map(str.lower, classes)), "peft_type")
    return classes[str(name).upper()]
