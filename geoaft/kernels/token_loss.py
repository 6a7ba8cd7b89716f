"""Cross-entropy through a frozen vocabulary, without keeping the logits."""

from typing import Any

import torch
from torch import Tensor

from geoaft.kernels.frozen_product import FrozenProduct

_LOGITS_AT_ONCE = {"cpu": 6 * 2**20, "cuda": 2**27}


def token_losses(hidden: Tensor, vocabulary: FrozenProduct, targets: Tensor) -> Tensor:
    """−log softmax(hidden Wᵀ)[target], for hidden (tokens, width) and targets (tokens,)."""
    losses: Tensor = _Losses.apply(hidden, vocabulary, targets)
    return losses


class _Losses(torch.autograd.Function):
    """A loss's slope is softmax · W − W[target], so it is taken while its logits are in cache."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, vocabulary: FrozenProduct, targets: Tensor) -> Tensor:
        rows = max(16, _LOGITS_AT_ONCE[hidden.device.type] // len(vocabulary.weight))
        losses, slopes = [], []
        for states, wanted in zip(hidden.split(rows), targets.split(rows), strict=True):
            logits = vocabulary(states)
            logits -= logits.amax(1, keepdim=True)
            chosen = logits.gather(1, wanted.unsqueeze(1))
            # Below this, exp gives numbers too small to matter and slow to multiply.
            totals = logits.clamp_(min=-60).exp_().sum(1, keepdim=True)
            losses.append(totals.log() - chosen)
            if ctx.needs_input_grad[0]:
                slopes.append(vocabulary.transposed(logits) / totals - vocabulary.weight[wanted])
        if slopes:
            ctx.save_for_backward(torch.cat(slopes))
        return torch.cat(losses).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.unsqueeze(1) * ctx.saved_tensors[0], None, None
