import pytest
import torch
from sklearn.gaussian_process.kernels import RBF

import geoaft
from geoaft.geometry.family import build_family
from geoaft.geometry.support import Support
from tests.geometry.residuals import HEADS, opened


def one_pair(through, mechanism, u, v, s):
    """The formula for one query and one key."""
    delta, bounded = u - v, 3 * (s / 3).tanh()
    if through == "metric":
        return -delta @ torch.diag(bounded.exp()) @ delta
    if through == "coordinates":
        a, b = mechanism.factors[0].chunk(2)
        return -(delta + a.T @ torch.diag(s.tanh()) @ b @ delta).square().sum()
    if through == "selector":
        return s.softmax(0) @ torch.stack([-delta.abs().sum(), -delta @ delta / 4, u @ v])
    if through == "kernel":
        lengths = mechanism.kernel.log_lengths[0].exp()
        return sum(
            w * RBF(n.item())(u[None].numpy(), v[None].numpy()).item()
            for w, n in zip(s.softmax(0), lengths, strict=True)
        )
    root = (bounded[0].exp() / len(u)).sqrt()
    a, b, cosine = root * u.norm(), root * v.norm(), torch.cosine_similarity(u, v, 0)
    return -(a.cosh() * b.cosh() - a.sinh() * b.sinh() * cosine).acosh() / root


@torch.no_grad()
@pytest.mark.parametrize("given", ["query", "neighbourhood"])
@pytest.mark.parametrize("through", ["selector", "metric", "coordinates", "kernel", "curvature"])
def test_each_mechanism_is_its_formula_on_the_keys_that_a_query_sees(given, through):
    family = build_family(
        "dynamic", 1, 3, {"given": given, "through": through, "variation": 1}
    ).double()
    family.draw(None)
    u, v = torch.randn(2, 1, 1, 6, 3, dtype=torch.float64)
    found = family(family.condition(u, v, Support(is_causal=True)), v)[0, 0]
    for i, query in enumerate(u[0, 0]):
        seen = v[0, 0, : i + 1]
        known = (
            query if given == "query" else torch.cat([seen.mean(0), seen.var(0, correction=0) - 1])
        )
        s = family.selector.output[0, :, :-1] @ known
        expected = torch.stack([one_pair(through, family.mechanism, query, key, s) for key in seen])
        torch.testing.assert_close(found[i, : i + 1], expected)


@pytest.mark.parametrize("seed", range(12))
def test_a_mean_over_the_support_is_the_mean_of_the_visible_rows(seed):
    torch.manual_seed(seed)
    queries, keys = torch.randint(1, 9, (2,)).tolist()
    mask = [None, torch.rand(2, 1, 1, keys) < 0.5, torch.rand(queries, keys) < 0.5][seed % 3]
    visible = torch.ones(2, 1, queries, keys, dtype=torch.bool) & (True if mask is None else mask)
    visible, values = visible.tril() if seed % 2 else visible, torch.randn(2, 1, keys, 3)
    found = Support(mask, bool(seed % 2)).mean(values, queries)
    for b in range(2):
        for i in range(queries):
            expected = values[b, 0, visible[b, 0, i]].mean(0).nan_to_num(0)
            torch.testing.assert_close(found[b, 0, i], expected)


@pytest.mark.parametrize("name", ["dot", "cosine", "squared_l2", "mahalanobis", "local_metric"])
def test_compiled_attention_is_the_original_to_round_off(name):
    residual = opened({"family": name}, torch.float64)
    q, k, v = torch.randn(3, 2, HEADS, 30, 6, dtype=torch.float64)
    original = q @ k.mT * 0.3 + residual.unit_scores(q, k) * residual.gate.view(-1, 1, 1)
    wide = geoaft.compile_scores(q, k, residual, scale=0.3)
    stock = torch.nn.functional.scaled_dot_product_attention(*wide, v, scale=0.3)
    torch.testing.assert_close(stock, original.softmax(-1) @ v, rtol=0, atol=1e-10)


def test_a_geometry_with_no_compiler_says_so():
    q = torch.randn(1, HEADS, 3, 6)
    with pytest.raises(ValueError, match="no exact compiler"):
        geoaft.compile_scores(q, q, opened({"family": "lp"}, torch.float32))
