"""The gated residual α · c · G, with G the centred geometry between projected queries and keys."""

from typing import Any

import torch
from torch import Tensor, nn

from geoaft.geometry.family import Family, build_family
from geoaft.geometry.forms import Form
from geoaft.geometry.heads import linear, magnitude, orthonormal
from geoaft.geometry.term import ScoreTerm


class GeometryResidual(ScoreTerm):
    """A geometry per head, behind a gate that starts at 0.

    `family` is a name or a module, and `settings` are that family's own, such as `p`. The
    projections to `dim` start as one random orthonormal matrix; `tied` keeps them one. The gate
    acts as |α| unless `signed_gate` is set: a gate that first steps below zero rewards distance,
    and training then stalls.
    """

    def __init__(
        self,
        family: str | Family,
        heads: int,
        head_dim: int,
        dim: int = 8,
        *,
        tied: bool = False,
        signed_gate: bool = False,
        generator: torch.Generator | None = None,
        **settings: Any,
    ) -> None:
        if min(heads, head_dim, dim) < 1:
            raise ValueError(
                f"heads, head_dim and dim must be positive: {heads}, {head_dim}, {dim}"
            )
        super().__init__(heads)
        self.family = (
            build_family(family, heads, dim, settings) if isinstance(family, str) else family
        )
        self.signed_gate = signed_gate
        self.gate = nn.Parameter(torch.zeros(heads))
        start = orthonormal(heads, dim, head_dim, generator)
        self.query_projection = nn.Parameter(start)
        self.key_projection = None if tied else nn.Parameter(start.clone())

    def project(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        """u = Pq q and v = Pk k, as (batch, heads, tokens, dim)."""
        for_queries, for_keys = self._projections()
        heads, _, head_dim = for_queries.shape
        if q.shape[1::2] != (heads, head_dim) or k.shape[1::2] != (heads, head_dim):
            raise ValueError(
                f"q and k must be (batch, {heads}, tokens, {head_dim}); "
                f"got {tuple(q.shape)} and {tuple(k.shape)}"
            )
        return linear(q, for_queries.to(q.dtype)), linear(k, for_keys.to(k.dtype))

    def form(self, q: Tensor, k: Tensor) -> Form:
        gate = self.gate if self.signed_gate else magnitude(self.gate)
        return self.family.form(*self.project(q, k), gate.to(q.dtype) * self.scale.to(q.dtype))

    def unit_scores(self, q: Tensor, k: Tensor) -> Tensor:
        """g(u, v) by the family's plain formula."""
        scores: Tensor = self.family(*self.project(q, k))
        return scores

    def identifiable(self) -> dict[str, Tensor]:
        return self.family.identifiable(*self._projections())

    def _projections(self) -> tuple[Tensor, Tensor]:
        if self.key_projection is None:
            return self.query_projection, self.query_projection
        return self.query_projection, self.key_projection
