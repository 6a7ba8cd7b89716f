"""A method applied to fixed queries and keys, as the synthetic and frozen-feature tasks use it."""

import torch
from torch import Tensor, nn

from geoaft.geometry.heads import each, pair_dot
from geoaft.methods.method import Method


class Scorer(nn.Module):
    """(q′·k′/√d + term(q′, k′)) / temperature, where q′ and k′ carry the method's updates.

    It is built as one fit. Stacked, each fit is a head of (batch, fits, tokens, d).
    """

    def __init__(
        self, method: Method, dim: int, temperature: bool, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.term = method.term(1, dim, generator)
        self.query_update = method.update(dim, dim, generator)
        self.key_update = method.update(dim, dim, generator)
        self.log_sharpness = nn.Parameter(torch.zeros(1)) if temperature else None

    def calibrate(self, q: Tensor, k: Tensor) -> None:
        if self.term is not None:
            self.term.calibrate(q, k)

    def forward(self, q: Tensor, k: Tensor) -> Tensor:
        """Scores up to a row constant, as (batch, fits, queries, keys)."""
        if self.query_update is not None and self.key_update is not None:
            q, k = q + self.query_update(q), k + self.key_update(k)
        scores = base_scores(q, k)
        if self.term is not None:
            scores = scores + self.term.form(q, k).scores()
        return scores if self.log_sharpness is None else scores * each(self.log_sharpness.exp())

    def identifiable(self) -> dict[str, Tensor]:
        return {} if self.term is None else self.term.identifiable()


def base_scores(q: Tensor, k: Tensor) -> Tensor:
    return pair_dot(q, k) * float(q.shape[-1] ** -0.5)
