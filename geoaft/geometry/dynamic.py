"""A geometry of each query's own, chosen by a small selector from the query or from its keys."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import each
from geoaft.geometry.mechanisms import MECHANISMS, Quadratic
from geoaft.geometry.selector import Hidden, Selector, Variation, selected
from geoaft.geometry.support import Support
from geoaft.kernels.formula import Formula, Score
from geoaft.options import Options


@Formula
def _selecting(
    mechanism: Callable[..., Tensor],
    u: Tensor,
    v: Tensor,
    hidden: Tensor | None,
    output: Tensor,
    *parameters: Tensor,
) -> Tensor:
    u, known = _parts(u, v)
    return mechanism(u, v, selected(known, hidden, output), *parameters)


def _parts(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The query's point and what the selector reads: any columns after it, or else itself."""
    m = v.shape[-1]
    return u[..., :m], u[..., m:] if u.shape[-1] > m else u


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
        self.variation = settings.variation
        self.reads_keys = settings.given == "neighbourhood"
        self.mechanism = MECHANISMS[settings.through](heads, dim)
        inputs = 2 * dim if self.reads_keys else dim
        self.selector = Selector(heads, inputs, self.mechanism.numbers, settings.hidden)

    def draw(self, generator: torch.Generator | None) -> None:
        self.mechanism.draw(generator)
        self.selector.draw(generator, self.variation)

    def condition(self, u: Tensor, v: Tensor, support: Support) -> Tensor:
        if not self.reads_keys:
            return u
        mean, square = support.mean(torch.cat([v, v * v], -1), u.shape[2]).chunk(2, -1)
        return torch.cat([u, mean, square - mean * mean - 1], -1)

    def score_formula(self) -> Score:
        return _selecting.around(
            self.mechanism.score_formula(), self.selector.hidden, self.selector.output
        )

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        if not isinstance(self.mechanism, Quadratic):
            return super().form(u, v, weight)
        u, known = _parts(u, v)
        phi, psi = self.mechanism.features(u, v, self.selector(known))
        return Bilinear(phi * each(weight), psi)
