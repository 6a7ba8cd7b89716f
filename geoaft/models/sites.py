"""Finding a model's attention modules, and choosing among them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from geoaft.errors import InputError, unknown
from geoaft.models.architectures import CAUSAL_TOWERS, CROSS_ATTENTION, HEAD_DIM, HEADS, OVER_LAYERS
from geoaft.models.config import Placement, Role
from geoaft.models.interface import bypassing, interface_caller
from geoaft.models.projections import Projection, input_width, query_key
from geoaft.models.unwrapping import own_modules


@dataclass(frozen=True)
class Site:
    """One attention module."""

    module: nn.Module
    name: str
    """`role.layer`, or `tower.role.layer` in a model with several towers.

    Saved adapters use this, as module paths vary with task and transformers' version.
    """
    tower: str
    """The model type of the module's own config."""
    role: Role
    layer: int
    """Its place among the attention modules of this tower and role."""
    block: str
    """The path of the Transformer block that holds it."""
    width: int
    heads: int
    key_heads: int
    head_dim: int
    query_key: tuple[Projection, Projection] | None


def find_sites(model: PreTrainedModel) -> list[Site]:
    paths: dict[Any, str] = {}  # a module that several layers share is one site
    for path, module in own_modules(model):
        kind: type = type(module)
        if interface_caller(kind) and not kind.__name__.endswith(OVER_LAYERS):
            paths.setdefault(module, path)
    if not paths:
        raise InputError(
            f"{type(model).__name__} is unsupported: no module of it uses transformers' attention "
            "interface; choose a model type from docs/models.md"
        )
    has_towers = len({_tower(module) for module in paths}) > 1
    counts: Counter[tuple[str, Role]] = Counter()
    sites = []
    for module, path in paths.items():
        tower, role = _tower(module), _role(module, path)
        layer = counts[tower, role]
        counts[tower, role] += 1
        name = f"{tower}.{role}.{layer}" if has_towers else f"{role}.{layer}"
        sites.append(Site(module, name, tower, role, layer, _block(path), *_shape(module, role)))
    return sites


def _tower(module: Any) -> str:
    return str(module.config.model_type or type(module.config).__name__)


def _role(module: Any, path: str) -> Role:
    words = f"{path}.{type(module).__name__}".lower().replace("_", "")
    if any(word in words for word in CROSS_ATTENTION):
        return "cross"
    is_causal = getattr(module, "is_causal", False) or getattr(module, "is_decoder", False)
    return "decoder" if is_causal or _tower(module) in CAUSAL_TOWERS else "encoder"


def _block(path: str) -> str:
    numbered = re.match(r".*?\.\d+(?=\.|$)", path)
    return numbered[0] if numbered else path


def _shape(
    module: Any, role: Role
) -> tuple[int, int, int, int, tuple[Projection, Projection] | None]:
    """`attend` checks the heads and their width against each call."""
    heads, head_dim = _size(module, HEADS, "number of heads"), _size(module, HEAD_DIM, "head width")
    key_heads = heads // getattr(module, "num_key_value_groups", 1)
    projections = query_key(module, heads, key_heads, head_dim, role == "cross")
    width = projections[0].inputs if projections else input_width(module)
    return width, heads, key_heads, head_dim, projections


def _size(module: Any, names: tuple[str, ...], what: str) -> int:
    for owner in (module, module.config):
        for name in names:
            if isinstance(size := getattr(owner, name, None), int):
                return size
    raise InputError(f"{type(module).__name__} is unsupported: it does not state its {what}")


def choose_sites(model: PreTrainedModel, sites: list[Site], placement: Placement) -> list[Site]:
    if not (placement.towers or placement.attention) and (others := bypassing(model)):
        raise InputError(
            f"{others[0]} bypasses transformers' attention interface, so it cannot be adapted; "
            "to adapt the rest, name what you want with `towers` or `attention`"
        )
    towers = {site.tower for site in sites}
    for tower in placement.towers or ():
        if tower not in towers:
            raise InputError(unknown("tower", tower, towers), "towers")
    sites = [site for site in sites if site.tower in (placement.towers or towers)]
    roles = dict.fromkeys(site.role for site in sites)
    for role in placement.attention or ():
        if role not in roles:
            raise InputError(
                f"this model has no {role} attention; choose from: {', '.join(roles)}", "attention"
            )
    sites = [site for site in sites if site.role in (placement.attention or roles)]
    layers = {}
    for (tower, role), depth in Counter((site.tower, site.role) for site in sites).items():
        what = f"{role} layers" + (f" in {tower}" if len(towers) > 1 else "")
        layers[tower, role] = positions(placement.layers, depth, "layers", what)
    return [site for site in sites if site.layer in layers[site.tower, site.role]]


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
