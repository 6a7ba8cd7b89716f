"""The shapes that a score term can take. Each has its own path through attention.

A form gives a term's scores up to a constant per row, which softmax ignores.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from geoaft.geometry.heads import each, pair_dot
from geoaft.kernels.formula import Score


@dataclass(frozen=True)
class Bilinear:
    """u_i · v_j + key_bias_j, where either part may be absent."""

    u: Tensor | None
    v: Tensor | None
    key_bias: Tensor | None = None  # (batch, heads, keys)
    key_map: Tensor | None = None
    """The (heads, m, head_dim) matrix that v is of k, if there is one. Then u·v folds into q."""

    def scores(self) -> Tensor:
        """(batch, heads, queries, keys), or 1 in place of queries for a bias alone."""
        if self.u is None or self.v is None:
            assert self.key_bias is not None
            return self.key_bias.unsqueeze(-2)
        products = pair_dot(self.u, self.v)
        return products if self.key_bias is None else products + self.key_bias.unsqueeze(-2)


@dataclass(frozen=True)
class Pairwise:
    """weight · g(u_i, v_j), for any g that scores each query on its own."""

    u: Tensor
    v: Tensor
    weight: Tensor  # (heads,)
    g: Callable[[Tensor, Tensor], Tensor]

    def scores(self) -> Tensor:
        return self.g(self.u, self.v) * each(self.weight)


Form = Bilinear | Pairwise


@dataclass(frozen=True)
class Fused:
    """A formula for the fused kernels. It has either its points, or maps to them from q and k."""

    score: Score
    points: tuple[Tensor, Tensor] | None = None
    maps: tuple[Tensor, Tensor] | None = None  # (heads, m, head_dim)
