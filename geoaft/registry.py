"""Every family, method, task and data set, by name.

An entry is text, so that looking a name up loads nothing else: the workflow finds a cell's code
without torch, and a job imports only what it trains.
"""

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
        "containment": "geoaft.methods.containment:Containment",
        "fixed_geometry": "geoaft.methods.fixed_geometry:FixedGeometry",
        "full_qk": "geoaft.methods.full_qk:FullQK",
        "geoaft": "geoaft.methods.geometry:GeoAFT",
        "key_norm": "geoaft.methods.key_norm:KeyNorm",
        "lora": "geoaft.methods.lora:LoRA",
        "pair_mlp": "geoaft.methods.pair_mlp:PairMLP",
        "projected_dot": "geoaft.methods.projected_dot:ProjectedDot",
        "router": "geoaft.methods.router:Router",
    },
    "task": {
        "prototype": "geoaft.tasks.prototype:Prototype",
        "synthetic": "geoaft.tasks.synthetic:Synthetic",
    },
    "data set": {
        "digits": "geoaft.data.digits:load",
    },
}

Component = tuple[str, str]
"""A table of the registry and a name in it, such as ("family", "lp")."""


def locate(table: str, name: object) -> str:
    """The `module:attribute` of an entry."""
    if not isinstance(name, str) or name not in REGISTRY[table]:
        raise InputError(unknown(table, name, REGISTRY[table]))
    return REGISTRY[table][name]


def load(table: str, name: object) -> Any:
    return resolve_name(locate(table, name))
