"""V(i): the keys that each query may attend to, and statistics over them."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Support:
    """`mask` broadcasts to (batch, heads, queries, keys). `is_causal` also hides keys after i."""

    mask: Tensor | None = None
    is_causal: bool = False

    def __post_init__(self) -> None:
        if self.mask is not None and self.mask.dtype != torch.bool:
            raise TypeError(
                f"mask must be boolean, True where a query may attend; got {self.mask.dtype}"
            )

    def mean(self, values: Tensor, queries: int) -> Tensor:
        """Each query's mean of (batch, heads, keys, n) over its keys, or 0 if it has none.

        It holds nothing of size queries × keys unless the mask already is.
        """
        keys = values.shape[2]
        mask = values.new_ones(1, dtype=torch.bool) if self.mask is None else self.mask
        mask = mask[(None,) * (4 - mask.dim())].expand(-1, -1, -1, keys)
        counted = torch.cat([values, torch.ones_like(values[..., :1])], -1)
        if mask.shape[2] > 1:
            sums = (mask.tril() if self.is_causal else mask).to(values.dtype) @ counted
        elif self.is_causal:
            last = torch.arange(queries, device=values.device).clamp(max=keys - 1)
            sums = counted.where(mask.mT, 0).cumsum(2)[:, :, last]
        else:
            sums = counted.where(mask.mT, 0).sum(2, keepdim=True)
        return (sums[..., :-1] / sums[..., -1:].clamp(min=1)).expand(-1, -1, queries, -1)


EVERY_KEY = Support()
