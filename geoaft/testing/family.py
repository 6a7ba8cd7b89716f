"""What every family must do. A case is like `{"family": "lp", "p": 1.5}`."""

from typing import Any

import pytest
import torch
from torch import Tensor
from torch.func import functional_call

from geoaft.geometry.residual import GeometryResidual
from geoaft.geometry.support import Support
from geoaft.methods.stacking import stack
from geoaft.testing.contract import Case, Contract

HEADS, HEAD_DIM = 2, 6


def built(case: Case, **options: Any) -> GeometryResidual:
    return GeometryResidual(heads=HEADS, head_dim=HEAD_DIM, dim=5, **case, **options)


def opened(case: Case, dtype: torch.dtype, **options: Any) -> GeometryResidual:
    """A residual with its gate open and every parameter off its start."""
    residual = built(case, **options).to(dtype)
    with torch.no_grad():
        for parameter in residual.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
        residual.gate.copy_(torch.tensor([0.7, 1.3]))
    return residual


def _tokens(dtype: torch.dtype) -> list[Tensor]:
    return [torch.randn(3, HEADS, n, HEAD_DIM, dtype=dtype) for n in (5, 7)]


def _some_mask() -> Tensor:
    mask = torch.rand(3, 1, 5, 7) < 0.6
    mask[..., 0] = True
    return mask


def _gradient(tensor: Tensor) -> Tensor:
    assert tensor.grad is not None, "a parameter or an input takes no part in the scores"
    return tensor.grad


class FamilyContract(Contract):
    @pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
    def dtype(self, request: pytest.FixtureRequest) -> Any:
        return request.param

    def test_it_starts_as_the_identity_and_only_the_gate_has_a_gradient(
        self, case: Case, dtype: torch.dtype
    ) -> None:
        residual = built(case).to(dtype)
        q, k = _tokens(dtype)
        residual.calibrate(q, k)
        scores = residual(q, k)
        assert scores.shape == (3, HEADS, 5, 7)
        assert not scores.any()
        (scores * torch.randn_like(scores)).sum().backward()
        assert _gradient(residual.gate).all()
        assert not any(_gradient(p).any() for p in residual.parameters() if p is not residual.gate)

    def test_centring_leaves_the_softmax_of_the_plain_formula_unchanged(
        self, case: Case, dtype: torch.dtype
    ) -> None:
        residual, (q, k), mask = opened(case, dtype), _tokens(dtype), _some_mask()
        centred = residual(q, k, mask)
        plain = residual.unit_scores(q, k, Support(mask)) * residual.gate.view(-1, 1, 1)
        found, expected = (s.masked_fill(~mask, -torch.inf).softmax(-1) for s in (centred, plain))
        torch.testing.assert_close(found, expected)
        assert centred.sum(-1).abs().max() < 1e3 * torch.finfo(dtype).eps
        assert not centred.masked_select(~mask).any()

    def test_masked_keys_have_no_influence(self, case: Case, dtype: torch.dtype) -> None:
        residual, (q, k) = opened(case, dtype), _tokens(dtype)
        mask = torch.arange(7) < 4
        other = torch.cat([k[:, :, :4], 100 * torch.randn_like(k[:, :, 4:])], 2).requires_grad_()
        scores = residual(q, other, mask)
        torch.testing.assert_close(scores[..., :4], residual(q, k[:, :, :4]))
        scores.square().sum().backward()
        assert not _gradient(other)[:, :, 4:].any()
        residual.calibrate(q, other, mask)
        masked = residual.scale.clone()
        residual.calibrate(q, k[:, :, :4])
        torch.testing.assert_close(masked, residual.scale)

    def test_a_row_with_no_valid_key_gives_zeros(self, case: Case, dtype: torch.dtype) -> None:
        residual, (q, k), mask = opened(case, dtype), _tokens(dtype), _some_mask()
        mask[:, :, 2] = False
        residual.calibrate(q, k, mask)
        scores = residual(q, k, mask)
        scores.square().sum().backward()
        assert not scores[:, :, 2].any()
        assert all(_gradient(p).isfinite().all() for p in residual.parameters())

    def test_gradients_are_finite_at_coincident_points_and_at_the_origin(
        self, case: Case, dtype: torch.dtype
    ) -> None:
        residual, (q, _) = opened(case, dtype, tied=True), _tokens(dtype)
        q[:, :, 0] = 0
        scores = residual(q.requires_grad_(), q)
        (scores * torch.randn_like(scores)).sum().backward()
        for tensor in (q, *residual.parameters()):
            assert _gradient(tensor).abs().max() < 1e3

    def test_gradcheck(self, case: Case) -> None:
        residual, mask = opened(case, torch.float64), _some_mask()[:1]
        q, k = (x[:1].requires_grad_() for x in _tokens(torch.float64))
        names, parameters = zip(*residual.named_parameters(), strict=True)

        def call(q: Tensor, k: Tensor, *values: Tensor) -> Any:
            return functional_call(residual, dict(zip(names, values, strict=True)), (q, k, mask))

        assert torch.autograd.gradcheck(call, (q, k, *parameters))

    def test_float32_gradients_match_float64(self, case: Case) -> None:
        residual, (q, k) = opened(case, torch.float32), _tokens(torch.float32)
        weights, found = torch.randn(3, HEADS, 5, 7), []
        for dtype in (torch.float32, torch.float64):
            inputs = (q.to(dtype).requires_grad_(), *residual.to(dtype).parameters())
            total = (residual(inputs[0], k.to(dtype)) * weights).sum()
            found.append([grad.double() for grad in torch.autograd.grad(total, inputs)])
        torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)

    def test_calibration_gives_an_open_gate_the_spread_of_the_base_scores(
        self, case: Case, dtype: torch.dtype
    ) -> None:
        residual, (q, k) = opened(case, dtype), _tokens(dtype)
        residual.gate.data.fill_(1)
        residual.calibrate(q, k)
        base = q @ k.mT / HEAD_DIM**0.5
        spreads = [s.square().mean((0, 2, 3)) for s in (residual(q, k), base - base.mean(-1, True))]
        torch.testing.assert_close(*spreads, rtol=1e-4, atol=0)

    def test_calibration_stays_finite_where_the_geometry_is_constant(
        self, case: Case, dtype: torch.dtype
    ) -> None:
        residual, (q, k) = opened(case, dtype), _tokens(dtype)
        residual.calibrate(q, k[:, :, :1].expand_as(k))
        assert residual.scale.tolist() == [1, 1]

    def test_geometry_is_computed_in_float32_under_autocast(self, case: Case) -> None:
        residual, (q, k) = opened(case, torch.float32), _tokens(torch.bfloat16)
        with torch.autocast("cpu", torch.bfloat16):
            scores = residual(q, k)
        torch.testing.assert_close(scores, residual(q.float(), k.float()))

    def test_heads_that_share_a_geometry_differ_only_by_their_gates(self, case: Case) -> None:
        shared = opened(case, torch.float32, share_heads=True)
        q, k = (x[:, :1].expand_as(x) for x in _tokens(torch.float32))
        first, second = shared(q, k).unbind(1)
        torch.testing.assert_close(first / 0.7, second / 1.3)
        assert {len(p) for p in shared.parameters() if p is not shared.gate} == {1}

    def test_stacked_fits_score_as_they_do_alone(self, case: Case) -> None:
        fits = [opened(case, torch.float64) for _ in range(2)]
        inputs = [_tokens(torch.float64) for _ in fits]
        alone = torch.cat([fit(*pair) for fit, pair in zip(fits, inputs, strict=True)], 1)
        q, k = (torch.cat(side, 1) for side in zip(*inputs, strict=True))
        torch.testing.assert_close(stack(fits)(q, k), alone)
