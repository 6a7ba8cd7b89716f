"""The CPU kernels of plain attention, GELU and dropout, against torch."""

import pytest
import torch
from torch.nn import functional

from geoaft.kernels.context import Context
from geoaft.kernels.cpu.pointwise import dropout, gelu
from geoaft.kernels.fused import fused_attention
from tests.kernels.reference import lp_attention

OWNERS = torch.tensor([[0] * 17 + [1] + [2] * 19, [3] * 33 + [-1] * 4, [-1] * 3 + [4] * 34])
REAL = (OWNERS >= 0)[:, None, None]
PACKED = (OWNERS[:, None, :, None] == OWNERS[:, None, None]) & REAL
WINDOW = torch.ones(1, 1, 37, 37, dtype=torch.bool).triu(-5).tril(2)
CONTEXTS = {
    "every key": Context(0.3),
    "causal": Context(0.3, is_causal=True),
    "padded": Context(0.3, REAL),
    "packed": Context(0.3, PACKED),
    "packed and causal": Context(0.3, PACKED.tril()),
    "window": Context(0.3, WINDOW),
    "a gap": Context(0.3, PACKED & (torch.arange(37) != 5)),
}


def heads(*widths):
    return [torch.randn(3, 37, 2, width).transpose(1, 2).requires_grad_() for width in widths]


def with_gradients(out, inputs):
    upstream = torch.randn(out.shape, generator=torch.Generator().manual_seed(1))
    return out, *torch.autograd.grad(out, inputs, upstream.to(out.dtype))


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=2e-5, check_dtype=False)


@pytest.mark.parametrize("name", CONTEXTS)
def test_plain_attention_equals_sdpa(name):
    context, x = CONTEXTS[name], heads(32, 32, 16)
    expected = functional.scaled_dot_product_attention(
        *x, context.mask, is_causal=context.is_causal, scale=context.scale
    )
    assert_same(with_gradients(fused_attention(*x, context), x), with_gradients(expected, x))


@pytest.mark.parametrize("trained", range(3))
def test_plain_attention_with_frozen_inputs_and_fewer_queries_than_keys(trained):
    q, k, v = (each.detach() for each in heads(16, 16, 16))
    x = [q[:, :, :5], k, v]
    wanted = [x[trained].requires_grad_()]
    expected = functional.scaled_dot_product_attention(*x, REAL, scale=0.3)
    actual = fused_attention(*x, CONTEXTS["padded"])
    assert_same(with_gradients(actual, wanted), with_gradients(expected, wanted))


def test_plain_attention_drops_the_weights_that_lp_attention_drops():
    x, context = heads(16, 16, 16), Context(0.3, PACKED, dropout=0.25)
    no_term = (*heads(2, 2), torch.full((2,), 2.0), torch.zeros(2))
    torch.manual_seed(3)
    expected = lp_attention(*x, *no_term, context)
    torch.manual_seed(3)
    actual = fused_attention(*x, context)
    assert_same(with_gradients(actual, x), with_gradients(expected, x))
    assert not torch.allclose(actual, fused_attention(*x, context), atol=0.1)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_and_its_slope_equal_torchs_in_float64(approximate):
    x = torch.cat([torch.linspace(-12, 12, 2999), torch.tensor([-1e4, 1e4])]).requires_grad_()
    expected = with_gradients(functional.gelu(x.double(), approximate=approximate), [x])
    actual = with_gradients(gelu(x, approximate == "tanh"), [x])
    torch.testing.assert_close(actual, expected, atol=2e-6, rtol=1e-6, check_dtype=False)
    assert torch.equal(gelu(x.detach(), approximate == "tanh"), actual[0])
    assert gelu(torch.tensor([torch.nan]), approximate == "tanh").isnan()


def test_dropout_drops_its_share_independently_and_its_gradient_has_the_same_mask():
    x = (torch.rand(1024, 201) + 1).requires_grad_()
    first, second = dropout(x.T, 0.2), dropout(x.T, 0.2)
    is_kept = first != 0
    assert_same(first, x.T * is_kept / 0.8)
    assert_same(torch.autograd.grad(first.sum(), x)[0].T, is_kept / 0.8)
    assert is_kept.float().mean() == pytest.approx(0.8, abs=0.005)
    for other in (is_kept.roll(1, 0), is_kept.roll(1, 1), second != 0):
        assert (is_kept & other).float().mean() == pytest.approx(0.64, abs=0.005)


def test_gelu_and_dropout_depend_on_the_seed_and_not_on_the_threads():
    wide = torch.randn(2**18 + 3, requires_grad=True)

    def run(threads):
        torch.set_num_threads(threads)
        torch.manual_seed(5)
        return with_gradients(dropout(gelu(wide), 0.1), [wide])

    torch.testing.assert_close(run(2), run(1), atol=0, rtol=0)
