"""Fitting a fixed score to one fit's data: its whitening, its prior and its temperature."""

import torch
from torch import Tensor
lazy from sklearn.covariance import ledoit_wolf

from geoaft.methods.fixed_score import BaseScore, ScoreName

_SHARPNESSES = torch.logspace(-2, 2, 33)
"""Tried, over the SD of the scores."""


def fit_to_training(score: BaseScore, name: ScoreName, queries: Tensor, targets: Tensor) -> None:
    """`queries` is (queries, d), and each row of `targets` is one's share for every key."""
    if name == "lda":
        score.whitening[0] = lda_whitening(queries, targets.argmax(1))
    if name == "key_prior":
        score.prior[0] = (targets.sum(0) + 0.5).log()


def lda_whitening(features: Tensor, labels: Tensor) -> Tensor:
    """Σ^(−1/2) for Ledoit and Wolf's within-class covariance, scaled to keep a mean square of 1."""
    features, labels = features.double().cpu(), labels.cpu()
    counts = labels.bincount().clamp(min=1).unsqueeze(1)
    means = features.new_zeros(len(counts), features.shape[1]).index_add(0, labels, features)
    residuals = features - (means / counts)[labels]
    covariance = torch.from_numpy(ledoit_wolf(residuals.numpy(), assume_centered=True)[0])
    variances, axes = torch.linalg.eigh(covariance)
    whitening: Tensor = axes * variances.clamp(min=1e-9).rsqrt() @ axes.T
    return (whitening / (features @ whitening).square().mean().sqrt()).float()


def fit_temperature(score: BaseScore, q: Tensor, k: Tensor, targets: Tensor) -> None:
    """Take the sharpness with the lowest cross-entropy against `targets`."""
    prior = score.prior[0]
    unit = score(score.whiten(q), score.whiten(k))[0, 0] - prior
    spread = (unit - unit.mean(1, keepdim=True)).square().mean().sqrt().clamp(min=1e-12)
    tried = _SHARPNESSES.to(q.device) / spread
    losses = [-((each * unit + prior).log_softmax(1) * targets).sum() for each in tried]
    score.sharpness[0] = tried[torch.stack(losses).argmin()]
