"""A residual of every family, and of every conditional variant."""

import pytest
import torch

from geoaft import GeometryResidual
from geoaft.geometry.mechanisms import MECHANISMS
from geoaft.registry import REGISTRY

HEADS, HEAD_DIM = 2, 6
FAMILIES = [
    *({"family": name} for name in REGISTRY["family"]),
    *({"family": "dynamic", "given": "neighbourhood", "through": name} for name in MECHANISMS),
    {"family": "local_metric", "hidden": 3},
]
every_family = pytest.mark.parametrize(
    "family", FAMILIES, ids=lambda f: "-".join(map(str, f.values()))
)


def built(family, **options):
    return GeometryResidual(heads=HEADS, head_dim=HEAD_DIM, dim=5, **family, **options)


def opened(family, dtype, **options):
    """A residual with its gate open and every parameter off its start."""
    residual = built(family, **options).to(dtype)
    with torch.no_grad():
        for parameter in residual.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        residual.gate.copy_(torch.tensor([0.7, 1.3]))
    return residual
