"""What every method built on the gated residual shares."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch

from geoaft.geometry.family import Family
from geoaft.geometry.residual import GeometryResidual
from geoaft.geometry.term import ScoreTerm
from geoaft.methods.lora import BesideLoRA
from geoaft.methods.method import Budget, Width, dimensions


class Gated(BesideLoRA):
    dim: Annotated[Width, Budget] = 8
    """m: the width that queries and keys are projected to."""
    tied: bool = False
    """Whether queries and keys share one projection."""
    signed_gate: bool = False
    """Whether the gate acts as α. Otherwise it acts as |α|."""
    share_heads: bool = False
    """Whether a layer's heads have one geometry. Each keeps its own gate."""
    share_layers: bool = False
    """Whether all adapted layers have one geometry. Each keeps its own gates."""

    def join_layers(self, terms: Sequence[ScoreTerm]) -> None:
        residuals = [term for term in terms if isinstance(term, GeometryResidual)]
        for residual in residuals[1:] if self.share_layers else ():
            residual.borrow(residuals[0])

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
            share_heads=self.share_heads,
            generator=generator,
            **settings,
        )
