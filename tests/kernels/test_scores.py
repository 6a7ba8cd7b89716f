import random

import pytest
import torch

from geoaft.geometry.lp import lp
from geoaft.kernels.cpu.scores import fused_scores


def lp_distance(u, v, p):
    return -fused_scores(lp.of(p.log()), u, v)


def plain(u, v, p):
    p = p.view(-1, 1, 1)
    return (u.unsqueeze(3) - v.unsqueeze(2)).abs().pow(p.unsqueeze(-1)).sum(-1).pow(1 / p)


def with_gradients(function, inputs, weights, dtype):
    inputs = [x.detach().to(dtype).requires_grad_() for x in inputs]
    out = function(*inputs)
    return [x.double() for x in (out, *torch.autograd.grad(out, inputs, weights.to(dtype)))]


@pytest.mark.parametrize("seed", range(16))
def test_distances_and_gradients_match_float64_on_random_shapes_and_scales(seed):
    torch.manual_seed(seed)
    draw = random.Random(seed)
    batch, heads, queries, keys, m = (draw.randint(1, most) for most in (3, 4, 20, 50, 16))
    queries, keys = (
        (queries, keys) if seed % 4 else (seed + 1, 300 + keys)[:: 1 if seed % 8 else -1]
    )
    scale = 10.0 ** draw.randint(-8, 8)  # at p = 8, the plain powers leave float32's range
    u, v = (scale * torch.randn(batch, n, heads, m).transpose(1, 2) for n in (queries, keys))
    p = torch.tensor([draw.choice([1, 2, 8, draw.uniform(1, 8)]) for _ in range(heads)])
    weights = torch.randn(batch, heads, queries, keys)
    found = with_gradients(lp_distance, (u, v, p), weights, torch.float32)
    expected = with_gradients(plain, (u, v, p), weights, torch.float64)
    for ours, right, size in zip(found, expected, (scale, 1, 1, 10 * scale), strict=True):
        torch.testing.assert_close(ours, right, rtol=2e-5, atol=2e-5 * size)


@pytest.mark.parametrize("p", [1.0, 2.0])
def test_a_p_of_1_or_2_matches_cdist(p):
    inputs, weights = torch.randn(2, 2, 3, 21, 5), torch.randn(2, 3, 21, 21)
    found = with_gradients(
        lambda u, v: lp_distance(u, v, torch.full((3,), p)), inputs, weights, torch.float32
    )
    expected = with_gradients(lambda u, v: torch.cdist(u, v, p), inputs, weights, torch.float64)
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


def test_a_nan_stays_a_nan_and_stays_in_its_head():
    u, v = torch.randn(2, 1, 2, 4, 3)
    u[0, 0, 1, 0] = torch.nan
    is_nan = lp_distance(u, v, torch.tensor([1.5, 1.5])).isnan()
    assert is_nan[0, 0, 1].all()
    assert is_nan.sum() == 4


def test_results_do_not_depend_on_the_number_of_threads():
    inputs = (*torch.randn(2, 2, 3, 70, 4), torch.tensor([1.0, 1.5, 7.0]))
    weights, found = torch.randn(2, 3, 70, 70), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        found.append(with_gradients(lp_distance, inputs, weights, torch.float32))
        assert torch.get_num_threads() == threads
    torch.testing.assert_close(*found, rtol=0, atol=0)
