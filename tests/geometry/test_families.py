import math

import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import RationalQuadratic

from geoaft import GeometryResidual, attention, registry
from geoaft.geometry.family import build_family

PRECISION = [[1, 0, 0], [0, 1 / 3, 0], [0, 0, 1 / 9]]


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("dot", {}, lambda u, v: u @ v.T),
        ("cosine", {}, lambda u, v: 1 - cdist(u, v, "cosine")),
        ("l1", {}, lambda u, v: -cdist(u, v, "cityblock")),
        ("l2", {}, lambda u, v: -cdist(u, v)),
        ("squared_l2", {}, lambda u, v: -cdist(u, v, "sqeuclidean")),
        ("lp", {"p": 3}, lambda u, v: -cdist(u, v, "minkowski", p=3)),
        (
            "mahalanobis",
            {"condition": 9},
            lambda u, v: -(cdist(u, v, "mahalanobis", VI=PRECISION) ** 2),
        ),
        ("rational_quadratic", {"a": 2, "length": 0.7}, RationalQuadratic(0.7, 2)),
    ],
)
def test_a_family_is_its_textbook_formula(name, settings, expected):
    u, v = torch.randn(2, 1, 1, 6, 3, dtype=torch.float64)
    found = build_family(name, 1, 3, settings).double()(u, v)[0, 0]
    wanted = torch.from_numpy(expected(u[0, 0].numpy(), v[0, 0].numpy()))
    torch.testing.assert_close(found, wanted, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("start", "inward"), [(1, 1), (8, -1)])
def test_p_can_leave_a_bound_but_not_cross_it(start, inward):
    family = build_family("lp", 1, 2, {"p": start})
    family.log_p.data -= 0.01 * inward  # momentum can overshoot
    assert family.identifiable(torch.zeros(1, 1))["p"].item() == start
    u, v = torch.ones(1, 1, 1, 2), torch.zeros(1, 1, 1, 2)  # their score, −2^(1/p), rises with p
    (enter,) = torch.autograd.grad(-inward * family(u, v).sum(), family.log_p)
    (leave,) = torch.autograd.grad(inward * family(u, v).sum(), family.log_p)
    assert math.copysign(1, -enter.item()) == inward
    assert enter.item() != 0
    assert leave.item() == 0


def test_the_gate_acts_by_its_size_unless_it_is_signed():
    q, k = torch.randn(2, 1, 1, 4, 8)
    for signed, sign in ((False, 1), (True, -1)):
        residual = GeometryResidual("l2", 1, 8, 4, signed_gate=signed)
        residual.gate.data.fill_(0.5)
        positive = residual(q, k)
        residual.gate.data.fill_(-0.5)
        torch.testing.assert_close(residual(q, k), sign * positive)


def test_projections_start_as_one_random_orthonormal_matrix():
    residual = GeometryResidual("lp", heads=12, head_dim=64, dim=8, p=1.5)
    projection = residual.query_projection
    torch.testing.assert_close(projection @ projection.mT, torch.eye(8).expand(12, 8, 8))
    assert torch.equal(projection, residual.key_projection)
    assert projection.abs().max() < 0.9  # an identity would leak a teacher on raw coordinates
    assert residual.gate.shape == (12,)


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("lpp", {}, "no family 'lpp'; did you mean 'lp'"),
        ("lp", {"p": 0.5}, "p: input should be greater than or equal to 1"),
        ("l1", {"p": 2}, "no key 'p'"),
    ],
)
def test_a_bad_family_or_setting_is_refused_by_name(family, settings, message):
    with pytest.raises(ValueError, match=message):
        GeometryResidual(family, 1, 4, 2, **settings)


def test_wrong_shapes_and_masks_are_refused():
    residual, q = GeometryResidual("l1", 2, 4, 2), torch.randn(1, 2, 3, 4)
    with pytest.raises(ValueError, match=r"must be \(batch, 2, tokens, 4\)"):
        residual(q.transpose(1, 2), q.transpose(1, 2))
    with pytest.raises(TypeError, match="mask must be boolean"):
        residual(q, q, torch.zeros(3, 3))


@pytest.mark.parametrize("name", registry.REGISTRY["family"])
def test_a_subclass_with_its_own_formula_does_not_get_its_parents_fast_path(name):
    parent = registry.load("family", name)

    class Doubling:
        def forward(self, u, v):
            return 2 * super().forward(u, v)

    class Mixed(Doubling, parent):
        pass

    class Doubled(parent):
        def forward(self, u, v):
            return 2 * super().forward(u, v)

    found, (q, k, v) = [], torch.randn(3, 1, 2, 9, 6)
    for family, gate in ((Doubled, 0.5), (Mixed, 0.5), (parent, 1.0)):
        start = torch.Generator().manual_seed(0)
        residual = GeometryResidual(family(2, 3, family.Settings()), 2, 6, 3, generator=start)
        residual.gate.data.fill_(gate)
        found.append(attention(q, k, v, residual))
    assert parent.is_fused
    torch.testing.assert_close(found[:2], [found[2]] * 2)
