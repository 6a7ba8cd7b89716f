"""An attention call, as the CPU and CUDA kernels both take it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor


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


class Tokens(NamedTuple):
    """The differentiable inputs, or their gradients: tensors, or arrays inside compiled code."""

    q: Any
    k: Any
    values: Any
    u: Any
    v: Any
    p: Any
    weight: Any


def token_major(like: Tensor, width: int) -> Tensor:
    """An empty tensor laid out as (batch, tokens, heads, width), as a Transformer goes on with."""
    batch, heads, tokens, _ = like.shape
    return like.new_empty(batch, tokens, heads, width).transpose(1, 2)
