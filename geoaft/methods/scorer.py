"""A method applied to fixed queries and keys, as the synthetic and frozen-feature tasks use it."""

import torch
from torch import Tensor, nn

from geoaft.geometry.heads import each, pair_dot
from geoaft.methods.fixed_score import BaseScore
from geoaft.methods.method import Method
from geoaft.methods.stacking import stack


class Scorer(nn.Module):
    """(q′·k′/√d + term(q′, k′)) / temperature, where q′ and k′ carry the method's updates.

    A `base_score` takes the place of q′·k′/√d.
    It is built as one fit. Stacked, the fits' heads follow one another on the heads axis.
    """

    def __init__(
        self,
        method: Method,
        dim: int,
        temperature: bool,
        generator: torch.Generator,
        heads: int = 1,
        base_score: BaseScore | None = None,
    ) -> None:
        super().__init__()
        self.base_score = base_score
        self.term = method.term(heads, dim, generator)
        self.query_update = _updates(method, dim, heads, generator)
        self.key_update = _updates(method, dim, heads, generator)
        self.log_sharpness = nn.Parameter(torch.zeros(heads)) if temperature else None

    def calibrate(self, q: Tensor, k: Tensor) -> None:
        if self.term is not None and self.base_score is not None:
            self.term.calibrate(*self._whitened(q, k), scale=0.0, bias=self.unadapted(q, k))
        elif self.term is not None:
            self.term.calibrate(q, k)

    def settle(self, q: Tensor, k: Tensor) -> None:
        if self.term is not None:
            self.term.settle(*self._updated(q, k))

    def forward(self, q: Tensor, k: Tensor) -> Tensor:
        """Scores up to a row constant, as (batch, heads, queries, keys)."""
        scores = self._scores(q, k)
        return scores if self.log_sharpness is None else scores * each(self.log_sharpness.exp())

    def unadapted(self, q: Tensor, k: Tensor) -> Tensor:
        return (self.base_score or base_scores)(*self._whitened(q, k))

    def change(self, q: Tensor, k: Tensor) -> Tensor:
        """What the method adds to the base scores, apart from the temperature."""
        return self._scores(q, k) - self.unadapted(q, k)

    def identifiable(self, q: Tensor, k: Tensor) -> dict[str, Tensor]:
        return {} if self.term is None else self.term.identifiable(*self._updated(q, k))

    def _scores(self, q: Tensor, k: Tensor) -> Tensor:
        q, k = self._updated(q, k)
        scores = (self.base_score or base_scores)(q, k)
        return scores if self.term is None else scores + self.term.form(q, k).scores()

    def _whitened(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        score = self.base_score
        return (q, k) if score is None else (score.whiten(q), score.whiten(k))

    def _updated(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        q, k = self._whitened(q, k)
        if self.query_update is None or self.key_update is None:
            return q, k
        return q + self.query_update(q), k + self.key_update(k)


def _updates(method: Method, dim: int, heads: int, generator: torch.Generator) -> nn.Module | None:
    updates = [update for _ in range(heads) if (update := method.update(dim, dim, generator))]
    return stack(updates) if updates else None


def base_scores(q: Tensor, k: Tensor) -> Tensor:
    return pair_dot(q, k) * float(q.shape[-1] ** -0.5)
