"""Every family, method, task and data set, by name.

An entry is text, so that looking a name up loads nothing else: the workflow finds a cell's code
without torch, and a job imports only what it trains.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from geoaft.errors import InputError, unknown

REGISTRY = {
    "family": {
        "cosine": "geoaft.geometry.cosine:Cosine",
        "dot": "geoaft.geometry.dot:Dot",
        "dynamic": "geoaft.geometry.dynamic:Dynamic",
        "hyperbolic": "geoaft.geometry.hyperbolic:Hyperbolic",
        "l1": "geoaft.geometry.l1:L1",
        "l2": "geoaft.geometry.l2:L2",
        "learned_kernel": "geoaft.geometry.learned_kernel:LearnedKernel",
        "local_metric": "geoaft.geometry.local_metric:LocalMetric",
        "lp": "geoaft.geometry.lp:Lp",
        "mahalanobis": "geoaft.geometry.mahalanobis:Mahalanobis",
        "mixed_curvature": "geoaft.geometry.mixed_curvature:MixedCurvature",
        "rational_quadratic": "geoaft.geometry.rational_quadratic:RationalQuadratic",
        "spherical": "geoaft.geometry.spherical:Spherical",
        "squared_l2": "geoaft.geometry.squared_l2:SquaredL2",
    },
    "method": {
        "base": "geoaft.methods.unadapted:Unadapted",
        "bitfit": "geoaft.methods.bitfit:BitFit",
        "containment": "geoaft.methods.containment:Containment",
        "fixed_geometry": "geoaft.methods.fixed_geometry:FixedGeometry",
        "fixed_score": "geoaft.methods.fixed_score:FixedScore",
        "full": "geoaft.methods.full:Full",
        "full_qk": "geoaft.methods.full_qk:FullQK",
        "geoaft": "geoaft.methods.geometry:GeoAFT",
        "geoaft_all_linear": "geoaft.methods.geometry_with_lora:GeoAFTWithAllLinearLoRA",
        "key_norm": "geoaft.methods.key_norm:KeyNorm",
        "lora": "geoaft.methods.lora:LoRA",
        "pair_mlp": "geoaft.methods.pair_mlp:PairMLP",
        "peft": "geoaft.methods.peft_method:Peft",
        "predictor": "geoaft.methods.predictor:Predictor",
        "projected_dot": "geoaft.methods.projected_dot:ProjectedDot",
        "router": "geoaft.methods.router:Router",
    },
    "task": {
        "classification": "geoaft.tasks.finetune.classification:Classification",
        "generation": "geoaft.tasks.finetune.generation:Generation",
        "hierarchy": "geoaft.tasks.frozen.hierarchy:Hierarchy",
        "jepa": "geoaft.tasks.jepa.task:Jepa",
        "language_model": "geoaft.tasks.finetune.language_model:LanguageModel",
        "prototype": "geoaft.tasks.frozen.prototype:Prototype",
        "regression": "geoaft.tasks.finetune.regression:Regression",
        "retrieval": "geoaft.tasks.frozen.retrieval:Retrieval",
        "synthetic": "geoaft.tasks.synthetic.task:Synthetic",
    },
    "data set": {
        "banking77": "geoaft.data.sets.banking77:load",
        "clinc150": "geoaft.data.sets.clinc150:load",
        "cranfield": "geoaft.data.sets.cranfield:load",
        "digit_images": "geoaft.data.sets.digit_images:load",
        "digits": "geoaft.data.sets.digits:load",
        "fashion_mnist": "geoaft.data.sets.fashion_mnist:load",
        "mrpc": "geoaft.data.sets.mrpc:load",
        "omniglot": "geoaft.data.sets.omniglot:load",
        "sick": "geoaft.data.sets.sick:load",
        "sick_relatedness": "geoaft.data.sets.sick:load_relatedness",
        "sst2": "geoaft.data.sets.sst2:load",
        "stsb": "geoaft.data.sets.stsb:load",
        "trec": "geoaft.data.sets.trec:load",
        "wikitext2": "geoaft.data.sets.wikitext2:load",
        "wordnet_mammals": "geoaft.data.sets.wordnet_mammals:load",
    },
}

OUTSIDE = {
    "task": {
        "external": "geoaft.protocol.outside:External",
        "imported": "geoaft.protocol.outside:Imported",
    },
    "method": {"external": "geoaft.protocol.outside:ExternalMethod"},
}
"""Entries that only a study can name. They are options, and the user's own code does the work."""

Component = tuple[str, str]
"""A table of the registry and a name in it, such as ("family", "lp")."""

_added: dict[Component, Any] = {}


def added() -> dict[Component, Any]:
    """The entries of the plug-ins in use."""
    return dict(_added)


def extend(entries: Mapping[Component, Any]) -> None:
    """Know these entries beside the built-in ones, in place of any that were added before."""
    _added.clear()
    _added.update(entries)


def locate(table: str, name: object, also: Mapping[str, str] | None = None) -> str:
    """The `module:attribute` of an entry."""
    own = {n: f"{e.__module__}:{e.__name__}" for (t, n), e in _added.items() if t == table}
    known = REGISTRY[table] | dict(also or {}) | own
    if not isinstance(name, str) or name not in known:
        raise InputError(unknown(table, name, known))
    return known[name]


def is_outside(table: str, name: str) -> bool:
    """A plug-in may have taken the name before GeoAFT did."""
    return name in OUTSIDE[table] and (table, name) not in _added


def load(table: str, name: object, also: Mapping[str, str] | None = None) -> Any:
    if isinstance(name, str) and (table, name) in _added:
        return _added[table, name]
    return resolve_name(locate(table, name, also))


def load_for_study(table: str, name: object) -> Any:
    """A task or a method, of those that a preregistration can name."""
    return load(table, name, OUTSIDE[table])
