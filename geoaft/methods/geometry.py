"""`geoaft`: the gated residual with a geometry family."""

import torch

from geoaft.geometry.family import WithFamily
from geoaft.geometry.residual import GeometryResidual
from geoaft.methods.gated import Gated


class GeoAFT(WithFamily, Gated):
    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> GeometryResidual:
        return self.residual(self.family, heads, head_dim, generator, **self.family_settings())
