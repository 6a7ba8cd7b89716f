"""The gated residual α · c · G, with G the centred geometry between projected queries and keys."""

from typing import Any

import torch
from torch import Tensor, nn

from geoaft.geometry.family import Family, build_family
from geoaft.geometry.forms import Bilinear, Form, Fused
from geoaft.geometry.gate import with_gate, with_signed_gate
from geoaft.geometry.heads import (
    each,
    for_heads,
    magnitude,
    orthonormal,
    projected,
    ungrouped,
    valid_rms,
)
from geoaft.geometry.support import EVERY_KEY, Support
from geoaft.geometry.term import ScoreTerm, full_precision

_PAIRS_AT_ONCE = 2**20  # a plain formula holds many temporaries, which should stay in cache


class GeometryResidual(ScoreTerm):
    """A geometry per head, behind a gate that starts at 0.

    `family` is a name or a module, and `settings` are that family's own, such as `p`. The
    projections to `dim` start as one random orthonormal matrix; `tied` keeps them one. With
    `share_heads`, all heads have one geometry, and each its own gate. The gate acts as |α| unless
    `signed_gate` is set: a gate that first steps below zero rewards distance, and training stalls.
    """

    unit: Tensor | None
    """The typical size of a coordinate of v, for families that need coordinates of size 1."""

    def __init__(
        self,
        family: str | Family,
        heads: int,
        head_dim: int,
        dim: int = 8,
        *,
        tied: bool = False,
        signed_gate: bool = False,
        share_heads: bool = False,
        generator: torch.Generator | None = None,
        **settings: Any,
    ) -> None:
        if min(heads, head_dim, dim) < 1:
            raise ValueError(
                f"heads, head_dim and dim must be positive: {heads}, {head_dim}, {dim}"
            )
        super().__init__(heads)
        geometries = 1 if share_heads else heads
        if isinstance(family, str):
            family = build_family(family, geometries, dim, settings)
        self.family = family
        self.signed_gate = signed_gate
        self.gate = nn.Parameter(torch.zeros(heads))
        start = orthonormal(geometries, dim, head_dim, generator)
        self.query_projection = nn.Parameter(start)
        self.key_projection = None if tied else nn.Parameter(start.clone())
        self.register_buffer("unit", torch.ones(heads) if family.needs_unit_scale else None)
        self.lender: tuple[GeometryResidual, ...] = ()  # in a tuple, so that it is not a child
        family.draw(generator)

    def borrow(self, lender: GeometryResidual) -> None:
        """Use another residual's projections and family from now on, and keep only the gate."""
        del self.family, self.query_projection, self.key_projection
        self.lender = (lender,)

    def project(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        """u = Pq q and v = Pk k, as (batch, heads, tokens, dim)."""
        return projected(q, k, self._maps(q, k))

    def weight(self, like: Tensor) -> Tensor:
        """α · c, per head."""
        gate = self.gate if self.signed_gate else magnitude(self.gate)
        return gate.to(like.dtype) * self.scale.to(like.dtype)

    def form(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Form:
        family, maps, weight = self._owner.family, self._maps(q, k), self.weight(q)
        u, v = projected(q, k, maps)
        form = family.form(family.condition(u, v, support), v, weight)
        if isinstance(form, Bilinear) and form.v is v:
            return Bilinear(form.u, v, form.key_bias, maps[1])
        return form

    def fused(self, q: Tensor, k: Tensor, support: Support) -> Fused | None:
        family, maps = self._owner.family, self._projections()
        if not (
            family.is_fused and (score := family.score_formula()).can_compile(maps[0].shape[1])
        ):
            return None
        gated = with_signed_gate if self.signed_gate else with_gate
        if not family.reads_keys:
            self._check_shapes(q, k, k.shape[1])
            return Fused(gated.around(score, self.gate, self.scale, self.unit), maps=maps)
        with full_precision(q, ungrouped(k, q)) as tokens:
            u, v = self.project(*tokens)
            points = (family.condition(u, v, support), v)
        return Fused(gated.around(score, self.gate, self.scale, None), points)

    def unit_scores(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Tensor:
        """g(u, v), with no constant left out."""
        u, v = self.project(q, k)
        u = self._owner.family.condition(u, v, support)
        rows = max(1, _PAIRS_AT_ONCE // max(1, v.shape[:3].numel()))
        parts: list[Tensor] = [self._owner.family(some, v) for some in u.split(rows, 2)]
        return torch.cat(parts, 2) if len(parts) > 1 else parts[0]

    def measure(self, q: Tensor, k: Tensor, support: Support) -> None:
        if self.unit is not None:
            self.unit.fill_(1)
            self.unit.copy_(valid_rms(self.project(q, k)[1], support.mask))

    def identifiable(self, q: Tensor, k: Tensor) -> dict[str, Tensor]:
        family = self._owner.family
        found = family.identifiable(self.project(q, k)[0])
        metric = family.metric(*self._projections())
        return found if metric is None else found | {"metric": for_heads(metric, q)}

    @property
    def _owner(self) -> GeometryResidual:
        return self.lender[0] if self.lender else self

    def _maps(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        self._check_shapes(q, k, len(self.gate))
        for_queries, for_keys = self._projections()
        return self._applied(for_queries, q), self._applied(for_keys, k)

    def _check_shapes(self, q: Tensor, k: Tensor, key_heads: int) -> None:
        heads, head_dim = len(self.gate), self._owner.query_projection.shape[-1]
        fits = q.shape[1::2] == (heads, head_dim) and k.shape[1::2] == (key_heads, head_dim)
        if not fits or len(q) != len(k):
            raise ValueError(
                f"q and k must be (batch, {heads}, tokens, {head_dim}); "
                f"got {tuple(q.shape)} and {tuple(k.shape)}"
            )

    def _applied(self, projection: Tensor, like: Tensor) -> Tensor:
        projection = for_heads(projection, like)
        return projection if self.unit is None else projection / each(self.unit)

    def _projections(self) -> tuple[Tensor, Tensor]:
        for_queries, for_keys = self._owner.query_projection, self._owner.key_projection
        return for_queries, for_queries if for_keys is None else for_keys
