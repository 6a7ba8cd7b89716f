"""Terms that run as a wider dot product are as exact in half precision as SDPA is."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as sdpa

import geoaft
from geoaft.geometry.compiling import compile_scores
from geoaft.registry import load

METHODS = [
    *(("geoaft", {"family": name}) for name in ("mahalanobis", "squared_l2", "local_metric")),
    ("geoaft", {"family": "mahalanobis", "dim": "full"}),
    ("geoaft", {"family": "dynamic", "through": "coordinates"}),
    ("key_norm", {}),
]
every_method = pytest.mark.parametrize(("kind", "options"), METHODS, ids=str)
both_halves = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def offset_case(kind, options, dtype, offset=50):
    """An open term, and float32 inputs that `dtype` holds exactly."""
    q, k, v = torch.randn(3, 1, 2, 32, 64)
    q, k, v = (x.to(dtype).float() for x in (q, k + offset * torch.randn(1, 2, 1, 64), v))
    term = load("method", kind).parse(options).term(2, 64, torch.Generator())
    term.calibrate(q, k)
    term.gate.data.fill_(1)
    return term, q, k, v


@every_method
@both_halves
def test_keys_with_a_large_offset_keep_their_norm(kind, options, dtype):
    term, q, k, v = offset_case(kind, options, dtype)
    expected, half = geoaft.attention(q, k, v, term), [x.to(dtype) for x in (q, k, v)]
    found = [
        geoaft.attention(*half, term),
        sdpa(*compile_scores(*half[:2], term), half[2], scale=1 / 8),
    ]
    with torch.autocast("cpu", dtype):  # a norm or a rotation may leave q and k in float32
        found += [geoaft.attention(*half, term), geoaft.attention(q, k, half[2], term)]
        found += [sdpa(*compile_scores(q, k, term), v, scale=1 / 8)]
    for out in found:
        assert out.dtype == dtype
        assert (out - expected).abs().max() < 2.5 * torch.finfo(dtype).eps


@both_halves
def test_queries_that_share_the_offset_still_find_their_nearest_key(dtype):
    q, k, v = torch.randn(3, 1, 2, 32, 64)
    offset = 20 * torch.randn(64)
    half = [x.to(dtype) for x in (q + offset, k + offset, v)]
    term = geoaft.GeometryResidual("squared_l2", 2, 64)
    term.gate.data.fill_(1)
    expected = geoaft.attention(*(x.double() for x in half), term, scale=0.02)
    assert (geoaft.attention(*half, term, scale=0.02) - expected).abs().max() < 0.06


@every_method
@both_halves
def test_gradients_agree_with_float32s(kind, options, dtype):
    term, *tensors = offset_case(kind, options, dtype, offset=0)
    weights, grads = torch.randn(1, 2, 32, 64), []
    for each in (dtype, torch.float32):
        inputs = [x.to(each).requires_grad_() for x in tensors]
        loss = (geoaft.attention(*inputs, term) * weights).sum()
        grads.append(torch.autograd.grad(loss, [*inputs, *term.parameters()]))
    for found, expected in zip(*grads, strict=True):
        assert (found - expected).norm() <= 0.05 * expected.norm()
