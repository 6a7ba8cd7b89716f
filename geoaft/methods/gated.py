"""What every method built on the gated residual shares."""

from typing import Any

import torch

from geoaft.geometry.family import Family
from geoaft.geometry.residual import GeometryResidual
from geoaft.methods.lora import BesideLoRA
from geoaft.methods.method import Width, dimensions


class Gated(BesideLoRA):
    dim: Width = 8
    """m: the width that queries and keys are projected to."""
    tied: bool = False
    """Whether queries and keys share one projection."""
    signed_gate: bool = False
    """Whether the gate acts as α. Otherwise it acts as |α|."""

    def residual(
        self,
        family: str | Family,
        heads: int,
        head_dim: int,
        generator: torch.Generator,
        **settings: Any,
    ) -> GeometryResidual:
        return GeometryResidual(
            family,
            heads,
            head_dim,
            dimensions(self.dim, head_dim),
            tied=self.tied,
            signed_gate=self.signed_gate,
            generator=generator,
            **settings,
        )
