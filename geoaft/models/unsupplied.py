"""Which of a model's tensors its checkpoint did not supply, so that the next load would differ."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants
from torch import Tensor, nn
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel

from geoaft.models.sites import find_sites
from geoaft.models.unwrapping import own_modules, own_tensors

_NOTED = "geoaft_unsupplied"


def unsupplied(model: PreTrainedModel) -> set[str]:
    """Where that cannot be told, the tensor is included: it costs only space."""
    statistics = {
        f"{path}.{name}"
        for path, module in own_modules(model)
        if getattr(module, "track_running_stats", False)
        for name, _ in module.named_buffers()
    }
    noted: set[str] = vars(model).get(_NOTED, set())
    return noted | drawn(model) | resized(model, if_unknown=True) | statistics


def note(model: PreTrainedModel, names: Iterable[str]) -> None:
    vars(model)[_NOTED] = {*vars(model).get(_NOTED, ()), *names}


def note_origins(model: PreTrainedModel) -> None:
    """Keep what is known now, since a copy of the model loses transformers' marks."""
    parameters = _parameters(model)
    marked = any(map(_was_loaded, parameters.values()))
    unknown = [
        name for name, p in parameters.items() if not _was_loaded(p) and (p.is_meta or not marked)
    ]
    # A checkpoint seldom lacks part of a block, and a model with no name has no checkpoint.
    blocks = tuple(f"{site.block}." for site in find_sites(model)) if unknown else ()
    note(model, [name for name in unknown if model.name_or_path and not name.startswith(blocks)])
    note(model, drawn(model))


def drawn(model: PreTrainedModel) -> set[str]:
    """Parameters that were drawn at random as the model loaded, or put in since."""
    parameters = _parameters(model)
    if not any(map(_was_loaded, parameters.values())):
        return set()
    return {name for name, p in parameters.items() if not _was_loaded(p) and not p.is_meta}


def resized(model: PreTrainedModel, if_unknown: bool) -> set[str]:
    """The tensors with a row per token, if the vocabulary's size is not the checkpoint's."""
    size = _vocabulary_size(model.config)
    if size is None or not model.name_or_path:
        return set()
    sizes = _saved_vocabulary_sizes(model.name_or_path)
    # `resize_token_embeddings` sets this attribute, as some models also do.
    if size in sizes or not (sizes or (if_unknown and "vocab_size" in vars(model))):
        return set()
    return {name for name, tensor in own_tensors(model).items() if tensor.shape[:1] == (size,)}


def _vocabulary_size(config: PreTrainedConfig) -> int | None:
    try:
        return getattr(config.get_text_config(), "vocab_size", None)
    except ValueError:  # it has several, as MusicGen does, and transformers then resizes none
        return None


def _saved_vocabulary_sizes(name: str) -> set[int | None]:
    """Without the network. A model does not record its revision, so every cached one counts."""
    cached = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    sizes = set()
    for folder in [Path(name)] if Path(name).is_dir() else cached.glob("snapshots/*"):
        with suppress(OSError, ValueError):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            sizes.add(_vocabulary_size(config))
    return sizes


def _parameters(model: PreTrainedModel) -> dict[str, Tensor]:
    """Without quantised ones, which are made from loaded weights and lose the mark."""
    return {
        name: parameter
        for path, module in own_modules(model)
        for name, parameter in module.named_parameters(path, recurse=False)
        if type(parameter) is nn.Parameter and parameter.is_floating_point()
    }


def _was_loaded(parameter: Tensor) -> bool:
    return getattr(parameter, "_is_hf_initialized", False)
