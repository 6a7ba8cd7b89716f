"""What every method must do. A method joins by its line in the registry."""

import pytest
import torch

from geoaft import registry
from geoaft.methods.scorer import Scorer
from geoaft.methods.stacking import stack

VARIANTS = [
    *((kind, {}) for kind in registry.REGISTRY["method"]),
    *(("geoaft", {"family": family, "tied": True}) for family in registry.REGISTRY["family"]),
    ("geoaft", {"lora_rank": 2}),
    ("containment", {"rank": "full"}),
    ("pair_mlp", {"features": "plain"}),
]
every_method = pytest.mark.parametrize(("kind", "options"), VARIANTS, ids=str)


def build(kind, options, seed=0, moved=False):
    method = registry.load("method", kind).parse(options)
    scorer = Scorer(method, 16, False, torch.Generator().manual_seed(seed))
    scorer.calibrate(*torch.randn(2, 4, 1, 8, 16))
    for parameter in scorer.parameters() if moved else ():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return scorer


@every_method
def test_a_method_starts_as_the_unadapted_model(kind, options):
    q, k = torch.randn(2, 3, 1, 5, 16)
    torch.testing.assert_close(build(kind, options)(q, k), q @ k.mT / 4)


@every_method
def test_stacked_fits_score_as_they_do_alone(kind, options):
    fits = [build(kind, options, seed, moved=True) for seed in range(3)]
    q, k = torch.randn(2, 2, 3, 5, 16)
    alone = torch.cat([fit(q[:, [n]], k[:, [n]]) for n, fit in enumerate(fits)], 1)
    torch.testing.assert_close(stack(fits)(q, k), alone, rtol=1e-4, atol=1e-4)


@every_method
def test_every_counted_parameter_can_learn(kind, options):
    scorer = build(kind, options, moved=True)
    if kind == "base":
        assert not list(scorer.parameters())
    else:
        scorer(*torch.randn(2, 3, 1, 5, 16)).log_softmax(-1)[..., 0].sum().backward()
        assert all(parameter.grad.any() for parameter in scorer.parameters())


@pytest.mark.parametrize(
    ("kind", "options", "count"),
    [
        ("geoaft", {"family": "lp", "dim": 4}, 2 * 4 * 16 + 1 + 1),
        ("geoaft", {"family": "mahalanobis", "dim": 4}, 2 * 4 * 16 + 4 * 4 + 1),
        ("geoaft", {"family": "l1", "dim": 4, "tied": True, "lora_rank": 1}, 4 * 16 + 1 + 4 * 16),
        ("lora", {"rank": 2}, 2 * 2 * 2 * 16),
        ("full_qk", {}, 2 * 16 * 16),
        ("fixed_geometry", {"family": "mahalanobis"}, 1),
        ("key_norm", {}, 1),
        ("containment", {"rank": 4}, 3 * 4 * 16 + 1),
        ("pair_mlp", {"dim": 4, "width": 3}, 4 * 16 + (16 + 1) * 3 + 3 + 1),
    ],
)
def test_parameter_counts_are_those_worked_on_paper(kind, options, count):
    assert sum(parameter.numel() for parameter in build(kind, options).parameters()) == count


def test_key_norm_holds_euclidean_distance():
    scorer, (q, k) = build("key_norm", {}), torch.randn(2, 3, 1, 5, 16)
    scorer.term.gate.data = 1 / (8 * scorer.term.scale)
    torch.testing.assert_close(
        scorer(q, k).softmax(-1), (-(torch.cdist(q, k) ** 2) / 8).softmax(-1)
    )


def test_containment_holds_any_mahalanobis_geometry_of_its_rank():
    geometry = build("geoaft", {"family": "mahalanobis", "dim": 4}, moved=True).double()
    control, term = build("containment", {"rank": 4}).double(), geometry.term
    weight = term.gate.abs() * term.scale / control.term.scale
    control.term.query_factor.data = 2 * weight * term.family.factor @ term.query_projection
    control.term.key_factor.data = term.family.factor @ term.key_projection
    control.term.bias_factor.data = control.term.key_factor.data
    control.term.gate.data = weight
    q, k = torch.randn(2, 3, 1, 5, 16, dtype=torch.float64)
    torch.testing.assert_close(control(q, k).softmax(-1), geometry(q, k).softmax(-1))
