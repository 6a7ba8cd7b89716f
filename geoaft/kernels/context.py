"""Everything about an attention call besides its tensors of tokens."""

from dataclasses import dataclass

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
