"""`fixed_geometry`: only the gate trains. It rules out gains that need no learned geometry."""

import torch

from geoaft.geometry.residual import GeometryResidual
from geoaft.methods.geometry import GeoAFT
from geoaft.methods.method import Width


class FixedGeometry(GeoAFT):
    dim: Width = "full"
    """A projection that cannot train would only discard dimensions."""
    tied: bool = True
    signed_gate: bool = True
    """With nothing else to train, no sign can stall it."""

    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> GeometryResidual:
        residual = super().term(heads, head_dim, generator)
        for module in residual.modules():
            for name, parameter in list(module.named_parameters(recurse=False)):
                if parameter is not residual.gate:
                    delattr(module, name)
                    module.register_buffer(name, parameter.detach())
        return residual
