"""A geometry of each query's own, chosen by a small selector from the query or from its keys."""

from typing import Literal

import torch
from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import each
from geoaft.geometry.mechanisms import MECHANISMS, Quadratic
from geoaft.geometry.selector import Hidden, Selector, Variation
from geoaft.geometry.support import Support
from geoaft.options import Options


class Dynamic(Family):
    class Settings(Options):
        given: Literal["query", "neighbourhood"] = "query"
        """What the selector reads: u, or the mean and variance of v over the query's valid keys."""
        through: Literal["selector", "metric", "coordinates", "kernel", "curvature"] = "selector"
        """What its outputs set."""
        hidden: Hidden = 0
        variation: Variation = 0.0

    teacher_defaults = {"variation": 2.0}  # noqa: RUF012
    needs_unit_scale = True

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, settings)
        self.dim, self.variation = dim, settings.variation
        self.reads_keys = settings.given == "neighbourhood"
        self.mechanism = MECHANISMS[settings.through](heads, dim)
        inputs = 2 * dim if self.reads_keys else dim
        self.selector = Selector(heads, inputs, self.mechanism.numbers, settings.hidden)

    def draw(self, generator: torch.Generator | None) -> None:
        self.mechanism.draw(generator)
        self.selector.draw(generator, self.variation)

    def condition(self, u: Tensor, v: Tensor, support: Support) -> Tensor:
        known = u
        if self.reads_keys:
            mean, square = support.mean(torch.cat([v, v * v], -1), u.shape[2]).chunk(2, -1)
            known = torch.cat([mean, square - mean * mean - 1], -1)
        return torch.cat([u, self.selector(known)], -1)

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        scores: Tensor = self.mechanism(u[..., : self.dim], v, u[..., self.dim :])
        return scores

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        if not isinstance(self.mechanism, Quadratic):
            return super().form(u, v, weight)
        phi, psi = self.mechanism.features(u[..., : self.dim], v, u[..., self.dim :])
        return Bilinear(phi * each(weight), psi)
