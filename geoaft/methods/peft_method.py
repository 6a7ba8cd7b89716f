"""`peft`: any method of the PEFT library that changes layers, by its configuration alone."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

import torch
from pydantic import ConfigDict
from torch import nn

from geoaft.errors import InputError, unknown
from geoaft.methods.method import Method, Part

_NOT_OPTIONS = {"peft_type", "task_type", "inference_mode", "peft_version", "auto_mapping"}
_OWN_LOOP = {"ADALORA", "POLY", "XLORA"}


class Peft(Method):
    """Beside `peft_type` and `lr`, its options are those of that type's PEFT config."""

    model_config = ConfigDict(extra="allow")
    needs: ClassVar[Part] = "a model's layers"

    peft_type: str
    """Such as LORA, IA3 or VERA."""

    @classmethod
    def specialise(cls, values: Mapping[str, Any]) -> type[Self]:
        if "peft_type" not in values:
            return cls
        known = {field.name for field in fields(_config_class(values["peft_type"]))} - _NOT_OPTIONS
        for key in values.keys() - known - cls.model_fields.keys():
            raise InputError(unknown(f"{values['peft_type']} option", key, known), key)
        return cls

    def scaled(self, budget: float) -> Self:
        if budget == 1:
            return self
        if not isinstance(rank := (self.model_extra or {}).get("r"), int):
            raise InputError("a budget other than 1 scales `r`; give this method one", "budget")
        return self.model_copy(update={"r": max(1, round(rank * budget))})

    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        from peft import get_peft_model

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(generator.initial_seed())  # PEFT draws from the global generator
            try:
                config = _config_class(self.peft_type)(**(self.model_extra or {}))
                get_peft_model(model, config)
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"PEFT refuses these options: {error}") from None
        return model.eval()  # type: ignore[no-any-return]


def _config_class(name: object) -> Any:
    from peft import PEFT_TYPE_TO_CONFIG_MAPPING, PromptLearningConfig

    classes = {
        kind.value: config
        for kind, config in PEFT_TYPE_TO_CONFIG_MAPPING.items()
        if not issubclass(config, PromptLearningConfig) and kind.value not in _OWN_LOOP
    }
    if str(name).upper() in {kind.value for kind in PEFT_TYPE_TO_CONFIG_MAPPING} - classes.keys():
        raise InputError(f"{name} needs a prompt or a training loop of its own", "peft_type")
    if str(name).upper() not in classes:
        raise InputError(unknown("type", name, map(str.lower, classes)), "peft_type")
    return classes[str(name).upper()]
