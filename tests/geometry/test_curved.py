from unittest.mock import patch

import pytest
import torch

from geoaft import GeometryResidual
from geoaft.geometry.family import build_family

with patch("torch.jit.script", lambda f: f, create=True):  # geoopt still uses TorchScript
    import geoopt


def geoopt_distance(u, v, curvature):
    """geoopt's tangent space at the origin is stretched by 2."""
    space = geoopt.Stereographic(torch.tensor(curvature, dtype=torch.float64))
    x, y = (space.expmap0(w / 2) for w in (u, v))
    return space.dist(x.unsqueeze(-2), y.unsqueeze(-3))


@pytest.mark.parametrize("curvature", [0.01, 1, 3])
@pytest.mark.parametrize(("name", "sign"), [("hyperbolic", -1), ("spherical", 1)])
def test_curved_distances_are_geoopts(name, sign, curvature):
    u, v = torch.randn(2, 1, 1, 20, 4, dtype=torch.float64)
    found = build_family(name, 1, 4, {"curvature": curvature}).double()(u, v)
    torch.testing.assert_close(
        -found, geoopt_distance(u, v, sign * curvature / 4), rtol=1e-6, atol=1e-6
    )


def test_the_mixed_distance_is_the_weighted_product_of_geoopts():
    u, v = torch.randn(2, 1, 1, 20, 7, dtype=torch.float64)
    family = build_family("mixed_curvature", 1, 7, {"curvature": 1.5}).double()
    family.log_weights.data = torch.tensor([[2.0, 3, 5]]).double().log()
    parts = ((slice(3), -1.5 / 3, 2), (slice(3, 5), 1.5 / 2, 3), (slice(5, 7), 0.0, 5))
    squared = sum(w * geoopt_distance(u[..., at], v[..., at], k) ** 2 for at, k, w in parts)
    torch.testing.assert_close(-family(u, v), squared.sqrt(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("radius", [1e-3, 5, 19, 1e4])
@pytest.mark.parametrize("name", ["hyperbolic", "spherical", "mixed_curvature"])
def test_float32_agrees_with_float64_at_small_and_large_radii(name, radius):
    family = build_family(name, 1, 6, {"curvature": 6})  # κ = 1, or more in a factor
    points = radius * torch.nn.functional.normalize(torch.randn(1, 1, 20, 6), dim=-1)
    points.requires_grad_()
    found = family(points, points)
    found.sum().backward()
    assert points.grad.isfinite().all()
    assert not found.diagonal(0, -2, -1).any()
    expected = family.double()(points.double(), points.double())
    # An angle of `radius` is itself only known to radius · 2^−24.
    torch.testing.assert_close(found.double(), expected, rtol=1e-5, atol=1e-6 * radius)


def test_the_reported_curvature_is_what_data_can_determine():
    residual, (q, k) = (
        GeometryResidual("hyperbolic", 1, 8, 4, tied=True),
        torch.randn(2, 50, 1, 9, 8),
    )
    residual.gate.data.fill_(1)
    residual.calibrate(7 * q, 7 * k)
    before = residual(7 * q, 7 * k), residual.identifiable(7 * q, 7 * k)
    assert before[1]["curvature"].item() == pytest.approx(1, abs=0.15)  # whatever the inputs' scale
    residual.query_projection.data *= 2
    residual.family.log_curvature.data -= torch.tensor(4.0).log()
    residual.gate.data /= 2
    torch.testing.assert_close(
        (residual(7 * q, 7 * k), residual.identifiable(7 * q, 7 * k)), before, rtol=1e-4, atol=1e-3
    )


def test_a_product_of_three_needs_three_coordinates():
    with pytest.raises(ValueError, match="dim: mixed_curvature has three factors"):
        GeometryResidual("mixed_curvature", 1, 8, 2)
