"""A mask that is added to the scores hides what a boolean one does. A real bias hides nothing."""

import pytest
import torch

import geoaft
from geoaft.geometry.attention import attention_weights
from geoaft.geometry.support import valid_pairs
from geoaft.methods.router import Router
from tests.geometry.residuals import HEADS, every_family, opened

FILLS = [-1e3, -1e4, -1e9, torch.finfo(torch.float32).min, -torch.inf]
CAUSAL = torch.ones(9, 9, dtype=torch.bool).tril()


def additive(mask, fill):
    return torch.zeros(mask.shape).masked_fill(~mask, fill)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("fill", FILLS)
def test_a_random_mask_is_recovered_from_its_sum_with_a_learned_bias(fill, dtype):
    mask, padding = torch.rand(2, 3, 1, 20, 20) < 0.6
    mask[0, 0, 3] = False
    bias = additive(mask, fill) + 5 * torch.randn(4, 20, 20)
    assert torch.equal(valid_pairs(None, bias.to(dtype)), mask.expand_as(bias))
    assert torch.equal(valid_pairs(padding, bias.to(dtype)), (mask & padding).expand_as(bias))
    twice = bias + additive(padding, fill)
    assert torch.equal(valid_pairs(None, twice.to(dtype)), (mask & padding).expand_as(bias))


@pytest.mark.parametrize("fill", [-1e4, -1e9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_alibi_is_no_mask_even_where_it_is_deeper_than_one(dtype, fill):
    queries, keys = torch.tensor([[0], [20_000], [49_999]]), torch.arange(50_000)
    for alibi in (-0.84 * (queries - keys).abs(), 0.84 * keys.expand(3, -1)):
        assert valid_pairs(None, alibi.to(dtype)).all()
    causal = -0.84 * (queries - keys).abs() + additive(keys <= queries, fill)
    assert torch.equal(valid_pairs(None, causal.to(dtype)), keys <= queries)


def test_a_learned_bias_hides_nothing():
    assert valid_pairs(None, 60 * torch.randn(4, 50, 50)).all()


@every_family
@pytest.mark.parametrize("fill", [-1e4, -1e9])
def test_later_tokens_do_not_pass_an_additive_mask(family, fill):
    residual, (q, k, v) = opened(family, torch.float32), torch.randn(3, 2, HEADS, 9, 6)
    expected, bias = geoaft.attention(q, k, v, residual, CAUSAL), additive(CAUSAL, fill)
    torch.testing.assert_close(geoaft.attention(q, k, v, residual, bias=bias), expected)
    weights = attention_weights(q, k, residual, bias=bias)
    torch.testing.assert_close(weights @ v, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("fill", FILLS)
def test_calibration_leaves_out_what_an_additive_mask_hides(fill):
    mask, (q, k) = CAUSAL & (torch.arange(9) < 7), torch.randn(2, 2, HEADS, 9, 6)
    router = Router().term(HEADS, 6, torch.Generator())
    for term in (router, geoaft.GeometryResidual("dynamic", HEADS, 6, given="neighbourhood")):
        term.calibrate(q, k, mask)
        expected = {name: buffer.clone() for name, buffer in term.named_buffers()}
        term.calibrate(q, k, bias=additive(mask, fill))
        torch.testing.assert_close(dict(term.named_buffers()), expected)
