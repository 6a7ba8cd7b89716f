"""`peft`: any method of the PEFT library that changes layers, by its configuration alone."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import Field, fields
from typing import Annotated, Any, Self

import torch
from pydantic import ConfigDict, PrivateAttr
from torch import nn

from geoaft.errors import InputError, unknown
from geoaft.methods.method import Method
from geoaft.options import Earlier

_NOT_OPTIONS = {"peft_type", "task_type", "inference_mode", "peft_version", "auto_mapping"}
_OWN_LOOP = {"ADALORA", "ADAPTION_PROMPT", "POLY", "SHADOW", "TRAINABLE_TOKENS", "XLORA"}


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
        """What is handed to PEFT. A study's layers are all `nn.Linear`, GPT-2's too."""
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

    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        from peft import get_peft_model

        with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
            torch.manual_seed(generator.initial_seed())  # PEFT draws from the global generator
            try:
                get_peft_model(model, _config_class(self.peft_type)(**deepcopy(self.options)))
            except Exception as error:  # PEFT leaves many values to fail where they are used
                raise InputError(f"PEFT refuses these options: {error}") from None
        return model  # type: ignore[no-any-return]


def config_fields(peft_type: object) -> dict[str, Field[Any]]:
    """The options of a type's PEFT config."""
    found = fields(_config_class(peft_type))
    return {field.name: field for field in found if field.name not in _NOT_OPTIONS}


def _config_class(name: object) -> Any:
    from peft import PEFT_TYPE_TO_CONFIG_MAPPING, PromptLearningConfig

    classes = {
        kind.value: config
        for kind, config in PEFT_TYPE_TO_CONFIG_MAPPING.items()
        if not issubclass(config, PromptLearningConfig) and kind.value not in _OWN_LOOP
    }
    if str(name).upper() in {kind.value for kind in PEFT_TYPE_TO_CONFIG_MAPPING} - classes.keys():
        raise InputError(
            f"{name} needs a prompt, the embeddings or a training loop of its own", "peft_type"
        )
    if str(name).upper() not in classes:
        raise InputError(unknown("type", name, map(str.lower, classes)), "peft_type")
    return classes[str(name).upper()]
