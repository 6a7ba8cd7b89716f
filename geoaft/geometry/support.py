"""V(i): the keys that each query may attend to, and statistics over them."""

import torch
from torch import Tensor

_CLIFF = 900.0
"""Far more than a position bias changes between neighbouring keys, and less than a mask does."""
_FLOOR = -1e6


def valid_pairs(mask: Tensor | None, bias: Tensor | None) -> Tensor | None:
    """The boolean `mask`, less the pairs that a mask within the additive `bias` hides.

    Such a mask may be −∞, or finite like −1e4, and may be summed with a real bias. Depth alone
    cannot tell the two apart, as ALiBi reaches any depth. But a real bias slopes along a row, where
    a mask drops at once. So a key is hidden if such drops leave it far below the row's best key.
    """
    if bias is None:
        return mask
    bias = bias.detach().float().clamp(min=_FLOOR)
    steps = bias.diff(prepend=bias[..., :1])
    level = steps.where(steps.abs() > _CLIFF, 0).cumsum(-1)

    def best(values: Tensor) -> Tensor:
        return (values if mask is None else values.where(mask, -torch.inf)).amax(-1, keepdim=True)

    top = best(bias)
    hidden = (level < best(level) - _CLIFF) & (bias < top - _CLIFF)
    valid = ~hidden & (top > -_CLIFF)  # a row that is masked throughout has no drop
    return valid if mask is None else valid & mask


class Support:
    """`mask` and `bias` broadcast to (batch, heads, queries, keys).

    `is_causal` also hides keys after i, and `bias` those that it masks additively.
    """

    def __init__(
        self, mask: Tensor | None = None, is_causal: bool = False, bias: Tensor | None = None
    ) -> None:
        if mask is not None and mask.dtype != torch.bool:
            raise TypeError(
                f"mask must be boolean, True where a query may attend; got {mask.dtype}"
            )
        self.is_causal, self._mask, self._bias = is_causal, mask, bias

    @property
    def mask(self) -> Tensor | None:
        """The valid pairs, apart from causality. Most terms never ask, so it is found late."""
        if self._bias is not None:
            self._mask, self._bias = valid_pairs(self._mask, self._bias), None
        return self._mask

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
