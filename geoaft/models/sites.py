"""Finding a model's attention modules, and choosing among them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from geoaft.errors import InputError
from geoaft.models.architectures import ARCHITECTURES, CROSS_ATTENTION, Architecture, Projection
from geoaft.models.config import Placement, Role
from geoaft.models.unwrapping import own_modules


@dataclass(frozen=True)
class Site:
    """One attention module."""

    module: nn.Module
    role: Role
    layer: int
    block: str
    """The path of the Transformer block that holds it."""
    width: int
    heads: int
    key_heads: int
    head_dim: int
    query_key: tuple[Projection, Projection]

    @property
    def name(self) -> str:
        """Saved adapters use this, as module paths vary with task and transformers' version."""
        return f"{self.role}.{self.layer}"


def find_sites(model: PreTrainedModel) -> list[Site]:
    model_type = model.config.model_type
    if model_type not in ARCHITECTURES:
        raise InputError(
            f"{type(model).__name__} has the unsupported model type {model_type!r}; "
            f"use one of: {', '.join(ARCHITECTURES)}"
        )
    architecture = ARCHITECTURES[model_type]
    sites = [
        _site(path.split("."), module, architecture)
        for path, module in own_modules(model)
        if type(module).__name__ in architecture.classes
    ]
    if not sites:
        raise InputError(
            f"{type(model).__name__} is unsupported: it holds no {architecture.classes[0]}; "
            f"use transformers' own {model_type} classes"
        )
    return sites


def _site(path: list[str], module: Any, architecture: Architecture) -> Site:
    cross = not CROSS_ATTENTION.isdisjoint(path)
    numbered = next(n for n, part in enumerate(path) if part.isdigit())
    heads = module.config.num_attention_heads
    return Site(
        module,
        role="cross" if cross else "decoder" if module.is_causal else "encoder",
        layer=int(path[numbered]),
        block=".".join(path[: numbered + 1]),
        width=module.config.hidden_size,
        heads=heads,
        key_heads=heads // getattr(module, "num_key_value_groups", 1),
        head_dim=getattr(module, architecture.head_dim),
        query_key=(cross and architecture.cross_query_key) or architecture.query_key,
    )


def choose_sites(sites: list[Site], placement: Placement) -> list[Site]:
    depths = Counter(site.role for site in sites)
    layers = {}
    for role in placement.attention or depths:
        if role not in depths:
            raise InputError(
                f"this model has no {role} attention; choose from: {', '.join(depths)}", "attention"
            )
        layers[role] = positions(placement.layers, depths[role], "layers", f"{role} layers")
    return [site for site in sites if site.layer in layers.get(site.role, ())]


def positions(chosen: Iterable[int] | None, count: int, key: str, what: str) -> list[int]:
    """Sorted and counted from 0, where `chosen` may count from the end or be None for all."""
    found = set()
    for index in range(count) if chosen is None else chosen:
        if not -count <= index < count:
            raise InputError(
                f"this model has {count} {what}; choose from {-count} to {count - 1}, not {index}",
                key,
            )
        found.add(index % count)
    return sorted(found)
