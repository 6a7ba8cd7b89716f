"""`geoaft.attention` gives the plain formula's result, whichever path it takes."""

import random
from copy import deepcopy

import pytest
import torch

import geoaft
from geoaft.geometry import attention as paths
from geoaft.training.probe import peak_bytes
from tests.geometry.residuals import HEADS, every_family, opened


def plain(q, k, v, residual, mask, is_causal, scale, bias):
    visible = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool)
    visible = (visible.tril() if is_causal else visible) & (True if mask is None else mask)
    scores = q @ k.mT * scale + residual(q, k, visible) + (0 if bias is None else bias)
    return (scores.masked_fill(~visible, -1e300).softmax(-1) * visible) @ v


def results(function, residual, tensors, dtype, mask, is_causal, scale, bias):
    residual = deepcopy(residual).to(dtype)
    q, k, v, weights = (x.to(dtype).requires_grad_() for x in tensors)
    bias = None if bias is None else bias.to(dtype)
    out = function(q, k, v, residual, mask, is_causal, scale=scale, bias=bias)
    grads = torch.autograd.grad(out, (q, k, v, *residual.parameters()), weights)
    return [x.double() for x in (out, *grads)]


@every_family
@pytest.mark.parametrize("seed", range(6))
def test_outputs_and_gradients_match_float64_on_random_shapes_and_masks(family, seed, monkeypatch):
    monkeypatch.setattr(paths, "_BLOCK_PAIRS", 400)  # several blocks, even at this size
    torch.manual_seed(seed)
    draw = random.Random(seed)
    queries, keys, width = draw.choice([1, 9, 40]), draw.choice([2, 9, 37]), draw.choice([3, 6, 20])
    shapes = ((queries, 6), (keys, 6), (keys, width), (queries, width))
    tensors = [torch.randn(2, HEADS, *shape) for shape in shapes]
    shape = [None, (2, 1, 1, keys), (2, HEADS, queries, keys), (queries, 1)][seed % 4]
    mask = None if shape is None else torch.rand(shape) < 0.6
    bias = torch.randn(HEADS, queries, keys) if seed >= 4 else None
    rules = (mask, seed % 3 == 1, draw.uniform(0.2, 1), bias)
    residual = opened(family, torch.float32)
    expected = results(plain, residual, tensors, torch.float64, *rules)
    for dtype, tolerance in ((torch.float32, 2e-4), (torch.float64, 1e-10)):
        found = results(geoaft.attention, residual, tensors, dtype, *rules)
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


@every_family
def test_later_tokens_change_nothing_and_one_query_on_a_cache_agrees(family):
    residual, (q, k, v) = opened(family, torch.float32), torch.randn(3, 2, HEADS, 9, 6)
    whole = geoaft.attention(q, k, v, residual, is_causal=True)
    step = geoaft.attention(q[:, :, 5:6], k[:, :, :6], v[:, :, :6], residual)
    torch.testing.assert_close(step, whole[:, :, 5:6], rtol=1e-4, atol=1e-5)


@every_family
def test_memory_grows_in_proportion_to_tokens(family, monkeypatch):
    monkeypatch.setattr(paths, "_BLOCK_PAIRS", 2**15)
    residual, peaks = opened(family, torch.float32), []
    for tokens in (200, 600):
        q = torch.randn(1, HEADS, tokens, 6, requires_grad=True)
        out = lambda q=q: geoaft.attention(q, q, q, residual, is_causal=True)  # noqa: E731
        peaks.append(peak_bytes(lambda out=out: out().sum().backward()))
    assert peaks[1] < 3.5 * peaks[0]


@pytest.mark.parametrize("name", ["dot", "lp", "rational_quadratic"])
def test_half_precision_and_dropout_keep_the_mean_on_every_path(name):
    residual, (q, k, v) = opened({"family": name}, torch.float32), torch.randn(3, 1, HEADS, 5, 6)
    expected = geoaft.attention(q, k, v, residual)
    with torch.autocast("cpu", torch.bfloat16):
        half = geoaft.attention(q.bfloat16(), k.bfloat16(), v.bfloat16(), residual)
    assert half.dtype == torch.bfloat16
    torch.testing.assert_close(half.float(), expected, rtol=0.05, atol=0.05)
    dropped = geoaft.attention(
        *(x.expand(4000, -1, -1, -1) for x in (q, k, v)), residual, dropout=0.3
    )
    assert not torch.equal(dropped[0], dropped[1])
    torch.testing.assert_close(dropped.mean(0, keepdim=True), expected, rtol=0, atol=0.08)


def test_a_bias_that_trains_gets_its_gradient():
    residual, (q, k, v) = opened({"family": "lp"}, torch.float32), torch.randn(3, 1, HEADS, 5, 6)
    bias, grads = torch.randn(5, 5, requires_grad=True), []
    for function, dtype in ((geoaft.attention, torch.float32), (plain, torch.float64)):
        inputs = (x.to(dtype) for x in (q, k, v, residual))
        out = function(*inputs, None, False, scale=0.4, bias=bias.to(dtype))
        grads += torch.autograd.grad(out.square().sum(), bias)
    torch.testing.assert_close(*grads)


def test_shapes_that_do_not_fit_are_refused():
    residual, q = opened({"family": "lp"}, torch.float32), torch.randn(2, HEADS, 5, 6)
    with pytest.raises(ValueError, match="v must have k's batch, heads and tokens"):
        geoaft.attention(q, q, q[:, :, :4], residual)
    with pytest.raises(ValueError, match="equal except in tokens"):
        geoaft.attention(q, q[:1], q[:1], residual)
    with pytest.raises(ValueError, match=r"mask of shape \(1, 1, 2, 5\) does not broadcast"):
        geoaft.attention(q, q, q, residual, torch.ones(2, 5, dtype=torch.bool))


@every_family
def test_keys_and_values_may_have_fewer_heads(family):
    residual, q = opened(family, torch.float32), torch.randn(2, HEADS, 9, 6)
    k, v = torch.randn(2, 2, 1, 9, 6)
    for dtype in (torch.float32, torch.float64):
        q, k, v, residual = (x.to(dtype) for x in (q, k, v, residual))
        expected = geoaft.attention(q, k.expand_as(q), v.expand_as(q), residual)
        torch.testing.assert_close(geoaft.attention(q, k, v, residual), expected)


@pytest.mark.parametrize(
    "family", [{"family": "lp"}, {"family": "dynamic", "given": "neighbourhood"}], ids=str
)
def test_torch_compile_takes_attention_as_one_graph(family):
    residual, found = opened(family, torch.float32, tied=True), []
    compiled = torch.compile(geoaft.attention, backend="aot_eager", fullgraph=True)
    for tokens in (5, 7):  # the second length makes the graph dynamic
        q, mask = torch.randn(2, HEADS, tokens, 6, requires_grad=True), torch.arange(tokens) < 4
        for function in (compiled, geoaft.attention):
            torch.manual_seed(0)
            out = function(q, q, q, residual, mask, dropout=0.2)
            found.append(
                (out, *torch.autograd.grad(out.square().sum(), (q, *residual.parameters())))
            )
        torch.testing.assert_close(*found[-2:])


@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_an_export_records_the_kernel_and_not_its_first_result():
    residual, (q, other) = opened({"family": "lp"}, torch.float32), torch.randn(2, 1, HEADS, 5, 6)
    residual.requires_grad_(False)

    class Attention(torch.nn.Sequential):
        def forward(self, x):
            return geoaft.attention(x, x, x, self[0])

    traced = torch.export.export(Attention(residual), (q,)).module()
    torch.testing.assert_close(traced(other), geoaft.attention(other, other, other, residual))


def test_a_tensor_on_another_device_is_refused():
    residual, q = opened({"family": "lp"}, torch.float32), torch.randn(1, HEADS, 5, 6)
    mask = torch.ones(5, dtype=torch.bool, device="meta")
    for arguments in ((residual, mask), (deepcopy(residual).to("meta"),)):
        with pytest.raises(ValueError, match="another tensor is on meta"):
            geoaft.attention(q, q, q, *arguments)
