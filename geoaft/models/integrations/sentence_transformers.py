"""Sentence Transformers, which need not be installed.

It saves and loads through transformers, so its folders and checkpoints need nothing from here.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor, nn
lazy from sentence_transformers.base.model import BaseModel
lazy from sentence_transformers.base.modules import Transformer

from geoaft.errors import InputError


def inside(model: nn.Module) -> nn.Module:
    """The transformers model or PeftModel in a SentenceTransformer, or else `model` itself."""
    holder = _holder(model)
    return model if holder is None else holder.get_submodule("model")


def other_modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Those beside the transformers model, such as a Dense layer after the pooling."""
    if (holder := _holder(model)) is not None:
        yield from model.named_modules(set(holder.modules()), prefix="sentence_transformers")


def as_batch(model: Any, batch: Mapping[str, Any] | Sequence[Any]) -> Any:
    """A SentenceTransformer's texts, or its features, as inputs of the model inside."""
    if _holder(model) is None:
        return batch
    features = model.preprocess(batch) if isinstance(batch, list | tuple) else batch
    if not isinstance(features, Mapping):
        raise InputError(f"expected a list of texts; got {type(batch).__name__}")
    return {key: value for key, value in features.items() if isinstance(value, Tensor)}


def _holder(model: nn.Module) -> nn.Module | None:
    if "sentence_transformers" not in sys.modules:
        return None
    if not isinstance(model, BaseModel):
        return None
    holders: list[nn.Module] = [
        module for module in model.modules() if isinstance(module, Transformer)
    ]
    if len(holders) != 1:
        raise InputError(
            f"this {type(model).__name__} holds {len(holders)} transformers models, and an "
            "adapter is for one; pass that model itself, such as model[0].model"
        )
    return holders[0]
