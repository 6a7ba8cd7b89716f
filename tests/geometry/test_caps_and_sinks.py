"""Soft caps, sinks, and dropout under a reentrant checkpoint."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import geoaft
from geoaft.geometry import attention as paths
from geoaft.methods.key_norm import KeyNorm
from tests.geometry.residuals import HEADS, opened


def term(name):
    if name != "key_norm":
        return opened({"family": name}, torch.float64)
    bias_only = KeyNorm().term(HEADS, 6, torch.Generator()).double()
    for parameter in bias_only.parameters():
        parameter.data.normal_()
    return bias_only


@pytest.mark.parametrize("name", ["lp", "dot", "mahalanobis", "hyperbolic", "key_norm"])
@pytest.mark.parametrize(("softcap", "has_sinks"), [(0.7, False), (None, True), (0.7, True)])
def test_outputs_and_gradients_follow_the_formula(name, softcap, has_sinks, monkeypatch):
    monkeypatch.setattr(paths, "_BLOCK_PAIRS", 200)  # several blocks
    q, k, v = (torch.randn(2, HEADS, 9, 6).double().requires_grad_() for _ in range(3))
    sinks, bias = torch.randn(HEADS).double().requires_grad_(), torch.randn(9, 9).double()
    mask, residual = (torch.rand(2, 1, 9, 9) < 0.6) | torch.eye(9, dtype=torch.bool), term(name)
    scores = 0.5 * q @ k.mT
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    shares = (scores + bias + residual(q, k, mask.tril())).exp() * mask.tril()
    weights = shares / (shares.sum(-1, keepdim=True) + has_sinks * sinks.exp().view(-1, 1, 1))

    rules = {"scale": 0.5, "bias": bias, "softcap": softcap, "sinks": sinks if has_sinks else None}
    found = geoaft.attention(q, k, v, residual, mask, True, **rules)
    torch.testing.assert_close(found, weights @ v)
    torch.testing.assert_close(
        paths.attention_weights(q, k, residual, mask, True, **rules), weights
    )
    leaves = [q, k, v, *residual.parameters(), *[sinks] * has_sinks]
    slopes = (torch.autograd.grad(out.square().sum(), leaves) for out in (found, weights @ v))
    torch.testing.assert_close(*slopes)


@pytest.mark.parametrize(
    ("rules", "message"), [({"softcap": 0}, "positive"), ({"sinks": torch.ones(99)}, "per head")]
)
def test_a_bad_cap_or_sink_is_refused(rules, message):
    q = torch.randn(1, HEADS, 3, 6)
    with pytest.raises(ValueError, match=message):
        geoaft.attention(q, q, q, opened({"family": "lp"}, torch.float32), **rules)


def test_both_passes_of_a_reentrant_checkpoint_drop_the_same_weights_beside_a_learned_bias():
    q, k, v = torch.randn(3, 2, HEADS, 9, 6)
    residual, table = opened({"family": "lp"}, torch.float32), torch.randn(9, 9, requires_grad=True)

    def run(v):
        return geoaft.attention(q, k, v, residual, bias=2 * table, dropout=0.5)

    total = checkpoint(run, v.requires_grad_(), use_reentrant=True).sum()
    total.backward()
    torch.testing.assert_close((v.grad * v).sum(), total, atol=1e-3, rtol=0)  # it is linear in v
