"""Metrics that are not means, against scikit-learn and SciPy."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from benchmarks.simulated.gates import ceiling
from benchmarks.simulated.metrics import AGGREGATED, aggregated_errors, draw, pseudo_values
from geoaft.metrics.jackknife import MOST_GROUPS, Truth

REFERENCES = {
    "f1": partial(metrics.f1_score, zero_division=0),
    "macro_f1": partial(metrics.f1_score, average="macro"),
    "mcc": metrics.matthews_corrcoef,
    "pearson": lambda a, b: stats.pearsonr(a, b).statistic,
    "spearman": lambda a, b: stats.spearmanr(a, b).statistic,
}


def sample(name, seed, size=40):
    """Targets and predictions, with ties, and with a class that is rare or never predicted."""
    rng = np.random.default_rng(seed)
    if name in ("pearson", "spearman"):
        targets = rng.integers(0, 6, size).astype(float)
        return targets, (targets + rng.normal(0, 2, size)).round(0)
    shares = [0.6, 0.4] if name == "f1" else [0.5, 0.3, 0.17, 0.03]
    targets, guesses = rng.choice(len(shares), (2, size), p=shares).astype(float)
    return targets, np.where(rng.random(size) < 0.6, targets, guesses)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", REFERENCES)
def test_a_metric_and_its_pseudo_values_are_the_references_on_each_subset(name, seed):
    targets, predictions = sample(name, seed)
    units = np.arange(40) // (1 + seed % 2)  # alone, or in related pairs
    truth, whole = Truth(targets, units), REFERENCES[name](targets, predictions)
    assert truth.score(name, predictions) == pytest.approx(whole)
    kept = [units != unit for unit in np.unique(units)]
    without = np.array([REFERENCES[name](targets[rows], predictions[rows]) for rows in kept])
    textbook = len(kept) * whole - (len(kept) - 1) * without
    found = truth.pseudo_values(name, predictions)
    assert found == pytest.approx(textbook - textbook.mean() + whole)


@pytest.mark.parametrize("name", ["mcc", "pearson", "spearman"])
def test_a_constant_prediction_has_no_correlation(name):
    targets, _ = sample(name, 0)
    constant = np.full(40, 1.0 if name == "mcc" else 1e6 + 0.1)
    assert not Truth(targets, np.arange(40)).pseudo_values(name, constant).any()


def test_the_units_of_a_prediction_do_not_change_a_correlation():
    targets, predictions = sample("pearson", 0)
    tiny = Truth(1e-9 * targets, np.arange(40)).score("pearson", 1e-9 * predictions)
    assert tiny == pytest.approx(REFERENCES["pearson"](targets, predictions))


def test_perplexity_weighs_articles_by_their_tokens():
    found = Truth(np.array([1.0, 3]), np.arange(2)).score("perplexity", np.log([16.0, 1]))
    assert found == pytest.approx(2)


def test_many_examples_are_left_out_in_groups_with_nearly_the_same_standard_error():
    rng = np.random.default_rng(0)
    targets = np.sort(rng.normal(size=4000))  # a sorted table must not make the groups alike
    predictions = targets + rng.normal(size=4000)
    found = Truth(targets, np.arange(4000)).pseudo_values("pearson", predictions)
    assert len(found) == MOST_GROUPS
    assert stats.sem(found) == pytest.approx((1 - 0.5) / 4000**0.5, rel=0.1)


@pytest.mark.parametrize("name", AGGREGATED)
def test_the_simulations_closed_form_gives_the_jackknifes_pseudo_values(name):
    targets, sides = draw(np.random.default_rng(0), name)
    truth = Truth(1.0 * targets, np.arange(len(targets)))
    for predictions in sides[0]:
        found = pseudo_values(name, predictions, targets)
        assert found == pytest.approx(truth.pseudo_values(name, 1.0 * predictions))


@pytest.mark.parametrize("name", AGGREGATED)
def test_a_gate_on_such_a_metric_errs_at_most_alpha(name):
    assert max(aggregated_errors(name, 200)[0]) <= ceiling(200)
