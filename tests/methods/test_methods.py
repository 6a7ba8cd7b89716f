"""A method joins the contract by its line in the registry."""

import pytest
import torch

from geoaft.registry import REGISTRY, load
from geoaft.testing import MethodContract
from geoaft.testing.method import scorer_of


class TestEveryMethod(MethodContract):
    cases = (
        *({"kind": kind} for kind in REGISTRY["method"] if not load("method", kind).needs),
        *({"kind": "geoaft", "family": family, "tied": True} for family in REGISTRY["family"]),
        {"kind": "geoaft", "lora_rank": 2},
        {"kind": "containment", "rank": "full"},
        {"kind": "pair_mlp", "features": "plain"},
    )


def build(kind, options, moved=False):
    return scorer_of({"kind": kind, **options}, moved=moved)


@pytest.mark.parametrize(
    ("kind", "options", "count"),
    [
        ("base", {}, 0),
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
