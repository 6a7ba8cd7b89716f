"""Every family, and every conditional variant."""

import pytest

from geoaft.geometry.mechanisms import MECHANISMS
from geoaft.registry import REGISTRY
from geoaft.testing.family import HEADS, opened

__all__ = ["FAMILIES", "HEADS", "every_family", "opened"]

FAMILIES = [
    *({"family": name} for name in REGISTRY["family"]),
    *({"family": "dynamic", "given": "neighbourhood", "through": name} for name in MECHANISMS),
    {"family": "local_metric", "hidden": 3},
]
every_family = pytest.mark.parametrize(
    "family", FAMILIES, ids=lambda f: "-".join(map(str, f.values()))
)
