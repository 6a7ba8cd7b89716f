"""An attention call, as the CPU and CUDA kernels both take it."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
"""The floats in one of the CPU kernels' vectors. The rows that they read are whole vectors."""


@dataclass(frozen=True)
class Context:
    """`mask` (boolean, True = attend) and `bias` are (batch, heads, queries, keys), with 1 in
    place of any axis that they share. With `is_causal`, query i also sees no key after the i-th.
    """

    scale: float
    mask: Tensor | None = None
    bias: Tensor | None = None
    is_causal: bool = False
    dropout: float = 0.0


class Call(NamedTuple):
    """softmax(scale · q·k + bias + score(A u, B v)) · values.

    Tokens are (batch, heads, tokens, ·). k and the values may have fewer heads, which neighbouring
    queries' heads share. The first six fields have gradients.
    """

    q: Tensor
    k: Tensor
    values: Tensor
    u: Tensor | None
    """None stands for q."""
    v: Tensor | None
    """None stands for k."""
    parameters: Tensor
    """(heads, ·): A and B row by row, and then the score's own."""
    mask: Tensor | None
    bias: Tensor | None
    seed: Tensor | None
    """Of dropout. It stays on the device, so drawing it does not wait for a GPU."""
    signature: str
    """The score's, or empty for plain attention."""
    scale: float
    is_causal: bool
    dropout: float

    def sources(self) -> tuple[Tensor, Tensor]:
        return self.q if self.u is None else self.u, self.k if self.v is None else self.v

    def results(self) -> tuple[Tensor, Tensor]:
        """Room for the output, and for the two numbers of each query that rebuild its softmax.

        They are its largest score and its sum. Added as logarithms, a huge bias such as −1e9 would
        round the sum away.
        """
        batch, heads, queries, _ = self.q.shape
        softmax = self.q.new_empty(batch, heads, 2, queries, dtype=torch.float32)
        return self._token_major(self.q, self.values.shape[3]), softmax

    def gradients(self, wanted: list[bool]) -> list[Tensor]:
        """Room for those of the five token tensors, for each query head; empty if not wanted."""
        return [
            self._token_major(x, x.shape[3]) if x is not None and want else self.q.new_empty(0)
            for x, want in zip(self[:5], wanted, strict=True)
        ]

    def _token_major(self, like: Tensor, width: int) -> Tensor:
        """Laid out as (batch, tokens, heads, width), as a Transformer goes on with."""
        return like.new_empty(like.shape[0], like.shape[2], self.q.shape[1], width).transpose(1, 2)


def dropout_seed(device: torch.device) -> Tensor:
    return torch.randint(2**31, (), device=device)
