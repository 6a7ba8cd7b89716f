"""Saving a study's PEFT adapter, so that `PeftModel.from_pretrained` builds the same model."""

from pathlib import Path
from typing import Any

from peft.utils import ModulesToSaveWrapper

from geoaft.methods.peft_method import PEFT_MODEL


def save_start(network: Any, folder: Path) -> Path | None:
    """Before training. PiSSA and OLoRA rewrite the base, and their start says how."""
    wrapped = _peft_model(network)
    config = wrapped.active_peft_config
    if not str(getattr(config, "init_lora_weights", "")).lower().startswith(("pissa", "olora")):
        return None
    start, config.init_lora_weights = config.init_lora_weights, True
    save_peft_adapter(network, folder, None)
    config.init_lora_weights = start
    return folder


def save_peft_adapter(network: Any, folder: Path, start: Path | None) -> None:
    """With a `start`, it becomes a plain LoRA of twice the rank, for the unchanged base."""
    wrapped = _peft_model(network)
    if not wrapped.active_peft_config.is_prompt_learning:
        _name_in_full(wrapped)
    wrapped.save_pretrained(
        str(folder),
        save_embedding_layers=False,
        path_initial_model_for_weight_conversion=start and str(start),
    )


def _name_in_full(wrapped: Any) -> None:
    """The config's own names would also match the pooler, and layers below the adapted ones."""
    config, modules = wrapped.active_peft_config, dict(wrapped.get_base_model().named_modules())
    config.target_modules = set(wrapped.targeted_module_names)
    if getattr(config, "target_parameters", None):
        config.target_parameters = list(wrapped.targeted_parameter_names)
    if getattr(config, "feedforward_modules", None):
        config.feedforward_modules = {n for n in config.target_modules if modules[n].is_feedforward}
    if getattr(config, "modules_to_save", None):
        config.modules_to_save = [
            name for name, module in modules.items() if isinstance(module, ModulesToSaveWrapper)
        ]


def _peft_model(network: Any) -> Any:
    return getattr(network, PEFT_MODEL)
