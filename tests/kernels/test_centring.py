"""Gradients stay accurate where every key shares a large part."""

import pytest
import torch
from torch import nn

from geoaft.kernels.centring import centred, centring
from geoaft.models.attending import plain_attention
from geoaft.tasks.recipe import BEFORE_RECIPES, FineTuningRecipe


def gradients(attend, dtype, key_heads=4):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, heads, 48, 16) for heads in (4, key_heads, key_heads))
    q[..., -1] += 300
    k[..., -1] = 300
    q, k, v = (x.to(dtype).requires_grad_() for x in (q, k, v))
    attend(q, k, v).square().sum().backward()
    return q.grad.double()


@pytest.mark.parametrize("key_heads", [4, 2])
def test_gradients_match_float64_when_keys_share_a_large_part(key_heads):
    module = nn.Module()
    module.num_key_value_groups = 4 // key_heads

    def attend(q, k, v):
        return plain_attention(module, q, k, v, None)[0]

    single, double = (gradients(attend, each, key_heads) for each in (torch.float32, torch.float64))
    assert (single - double).norm() < 1e-4 * double.norm()


def test_ordinary_keys_are_left_to_the_last_bit():
    q, k = (torch.randn(2, 4, 9, 16, requires_grad=True) for _ in range(2))
    assert torch.equal(centred(q, k, 0.25), k)


def test_a_study_from_before_recipes_keeps_its_arithmetic():
    q, k = (100 * torch.randn(2, 4, 9, 16, requires_grad=True) for _ in range(2))
    with centring(BEFORE_RECIPES.value["centre_keys"]):
        assert centred(q, k, 0.25) is k
    with centring(FineTuningRecipe().centre_keys):
        assert not centred(q, k, 0.25)[:, :, 0].any()
