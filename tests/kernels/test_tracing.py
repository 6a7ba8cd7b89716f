"""A traced formula computes what torch does, on each kind of kernel."""

from copy import deepcopy

import pytest
import torch

import geoaft
from geoaft.geometry.vectors import power_of_share
from geoaft.kernels.cpu.scores import fused_scores
from geoaft.kernels.cuda.products import in_bfloat16_products
from geoaft.kernels.formula import Formula
from geoaft.kernels.tracing.program import program_of
from tests.geometry.residuals import HEADS, every_family, opened

SMALL = torch.logspace(-12, 0, 300)
FUNCTIONS = {
    "exp": (torch.exp, torch.linspace(-20, 20, 999)),
    "expm1": (torch.expm1, torch.cat([SMALL, -SMALL, torch.linspace(-10, 10, 999)])),
    "log": (torch.log, torch.cat([torch.logspace(-30, 30, 999), 1 + SMALL])),
    "log1p": (torch.log1p, torch.logspace(-20, 30, 999)),
    "tanh": (torch.tanh, torch.cat([SMALL, -SMALL, torch.linspace(-60, 60, 999)])),
    "sin": (torch.sin, torch.cat([SMALL, torch.linspace(-7, 7, 999)])),
    "cos": (torch.cos, torch.linspace(-7, 7, 999)),
    "atan2": (lambda x: torch.atan2(x, x * 0 + 2), torch.logspace(-10, 10, 999)),
    "pow": (lambda x: x.pow(x * 0 - 1.7), torch.logspace(-2, 2, 999)),
    "power of a share": (lambda x: power_of_share(x, x * 0 + 1.3), torch.linspace(-1, 1, 998)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_elementary_functions_and_their_slopes_have_float32s_accuracy(name):
    function, x = FUNCTIONS[name]

    def formula(u, v):
        return function(u * v)

    formula.__qualname__ = name.replace(" ", "_")
    x = x.view(1, 1, -1, 1).requires_grad_()
    found = fused_scores(Formula(formula).of(), torch.ones(1, 1, 1, 1), x).flatten()
    exact = function(x.double()).flatten()
    floor = 1e-6 if name in ("sin", "cos") else 0  # their zeros lie between float32's numbers
    torch.testing.assert_close(found.double(), exact, rtol=3e-6, atol=floor)
    slopes = (torch.autograd.grad(y.sum(), x)[0] for y in (found, exact))
    torch.testing.assert_close(*slopes, rtol=3e-6, atol=1e-6)


def test_what_depends_on_one_token_is_computed_outside_the_pairs():
    program = program_of(
        geoaft.GeometryResidual("cosine", 1, 8, 5).family.score_formula().signature(5, 5)
    )
    assert len(program.queries.outputs) == len(program.keys.outputs) == 5
    assert program.pairs.outputs[0].op == "add"


def _with_gradients(device, residual, tensors, dtype, scale=None):
    residual = deepcopy(residual).to(device, torch.promote_types(dtype, torch.float32))
    q, k, v, upstream = (x.to(device, dtype).requires_grad_() for x in tensors)
    out = geoaft.attention(q, k, v, residual, is_causal=True, scale=scale)
    grads = torch.autograd.grad(out, (q, k, v, *residual.parameters()), upstream)
    return [x.detach().double().cpu() for x in (out, *grads)]


@pytest.mark.slow
@every_family
def test_every_family_matches_float64_in_triton(triton, family):
    residual, tensors = opened(family, torch.float32), torch.randn(4, 1, HEADS, 9, 6)
    found = triton.call(_with_gradients, residual, tensors, torch.float32)
    exact = _with_gradients("cpu", residual, tensors, torch.float64)
    torch.testing.assert_close(found, exact, rtol=2e-4, atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "m", "shift"),
    [
        *((family, 8, 0) for family in ("dot", "cosine", "local_metric")),
        ("squared_l2", 8, 10),
        ("mahalanobis", 3, 10),
        ("squared_l2", 18, 10),
        ("squared_l2", 24, 10),  # too many terms for the tensor cores
    ],
)
def test_polynomials_are_right_in_half_precision_far_from_zero(triton, family, m, shift):
    dtype = torch.float16 if family == "cosine" else torch.bfloat16
    tensors = torch.randn(4, 1, 1, 70, 32)
    tensors[:2] += shift * torch.randn(32)
    residual, tensors = geoaft.GeometryResidual(family, 1, 32, m), tensors.to(dtype)
    residual.gate.data.fill_(0.3)
    found = triton.call(_with_gradients, residual, tensors, dtype, 0.0)
    exact = _with_gradients("cpu", residual, tensors, torch.float64, 0.0)
    for ours, right in zip(found, exact, strict=True):
        assert (ours - right).norm() <= 8e-2 * max(right.norm(), 1)


@pytest.mark.slow
@pytest.mark.parametrize(("start", "slope"), [(1, 1), (1, -1), (8, 1), (8, -1)])
def test_in_triton_too_p_can_leave_a_bound_but_not_cross_it(triton, start, slope):
    is_outward = (start == 1) == (slope > 0)
    assert triton.call(_slope_at_a_bound, start, slope) == (0 if is_outward else slope)


def _slope_at_a_bound(device, start, slope):
    family = geoaft.GeometryResidual("lp", 1, 2, 2, p=start).family.to(device)
    (log_p,) = family.score_formula().parameters
    return torch.autograd.grad(slope * log_p.sum(), family.log_p)[0].item()


def test_a_score_that_is_no_polynomial_has_no_products():
    score = geoaft.GeometryResidual("l1", 1, 8, 3).family.score_formula()
    assert in_bfloat16_products(program_of(score.signature(3, 3))) is None
