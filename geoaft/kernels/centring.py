"""Keeps fused attention's gradients accurate where all keys share a large part, as Pythia's do.

A fused backward pass rebuilds each weight from its score and the row's log-sum. If both are huge,
the weights no longer sum to 1, and the keys' shared part multiplies that error.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_LARGE_SCORE = 256
_is_on = ContextVar("centring", default=True)


@contextmanager
def centring(is_on: bool) -> Iterator[None]:
    """A study that was frozen without it replays only without it."""
    token = _is_on.set(is_on)
    try:
        yield
    finally:
        _is_on.reset(token)


def centred(q: Tensor, k: Tensor, scale: float) -> Tensor:
    """k less its first key, in heads with large scores. A softmax over keys ignores that shift."""
    if not (q.is_cpu and torch.is_grad_enabled() and (q.requires_grad or k.requires_grad)):
        return k
    if not (q.numel() and k.numel() and (torch.compiler.is_compiling() or _is_on.get())):
        return k
    first = k[:, :, :1].detach()
    scores = q.detach().unflatten(1, (k.shape[1], -1)) @ first.mT.unsqueeze(2)
    is_large = scores.abs().amax((2, 3)) * scale > _LARGE_SCORE
    return k - first * is_large.unsqueeze(2)  # type: ignore[no-any-return]
