"""`projected_dot`: the gated residual with no geometry. It rules out the projections alone."""

import torch

from geoaft.geometry.residual import GeometryResidual
from geoaft.methods.gated import Gated
from geoaft.registry import Component


class ProjectedDot(Gated):
    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> GeometryResidual:
        return self.residual("dot", heads, head_dim, generator)

    def components(self) -> list[Component]:
        return [("family", "dot")]
