"""Judging a representation without its training loss, and keeping it from collapsing."""

import torch
from torch import Tensor
from torch.nn import functional

from geoaft.tasks.linear_probe import Split, regress

_PENALTY = 0.001
_NEIGHBOURS = 10


def probe_hits(train: Split, test: Split, classes: int) -> Tensor:
    """Whether logistic regression on standardised features gets each test example right."""
    sd, mean = torch.std_mean(train[0], 0)
    known, asked = ((features - mean) / sd.clamp(min=1e-6) for features, _ in (train, test))
    weight, bias = regress((known, train[1]), classes, _PENALTY)
    return functional.linear(asked, weight, bias).argmax(-1) == test[1]


def neighbour_hits(train: Split, test: Split, classes: int) -> Tensor:
    """The same for a vote of the nearest training examples, by cosine around their mean."""
    known, asked = (functional.normalize(x - train[0].mean(0)) for x, _ in (train, test))
    count = min(_NEIGHBOURS, len(known))
    nearest = torch.cat([(part @ known.T).topk(count).indices for part in asked.split(256)])
    return functional.one_hot(train[1][nearest], classes).sum(1).argmax(-1) == test[1]


def effective_rank(features: Tensor) -> Tensor:
    """exp of the entropy of the centred features' singular values, as shares of their sum."""
    values = torch.linalg.svdvals(features - features.mean(0))
    return torch.special.entr(values / values.sum().clamp(min=1e-30)).sum().exp()  # type: ignore[no-any-return]


def collapse_penalty(features: Tensor) -> Tensor:
    """How far the covariance of (examples, width) features is from the identity, per coordinate."""
    gap = features.T.cov(correction=0) - torch.eye(features.shape[1], device=features.device)
    return gap.square().sum() / features.shape[1]
