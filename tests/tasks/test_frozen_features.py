from itertools import islice

import numpy as np
import pytest
import pytrec_eval
import torch
from sklearn.covariance import LedoitWolf
from sklearn.metrics import average_precision_score, pairwise_distances
from sklearn.neighbors import NearestCentroid

from geoaft.errors import InputError
from geoaft.tasks.frozen.ranking import average_precision, ndcg, recall, reciprocal_rank
from geoaft.tasks.streams import Stream
from tests.tasks.own import JUDGED, TAXONOMY, fit, method, task, untrained, validation_scores

STREAMS = [Stream("regime", seed) for seed in (0, 1)]
FEW_SHOT = {"data": "digits", "shots": 3, "latent_dim": 8, "steps": 30}


def trec_eval(scores, relevant):
    """Each query's measures, by trec_eval."""
    run = {str(q): {str(d): s for d, s in enumerate(row)} for q, row in enumerate(scores.tolist())}
    judged = {str(q): {str(d): 1 for d in np.flatnonzero(row)} for q, row in enumerate(relevant)}
    names = {"ndcg_cut_10", "recip_rank", "recall_100", "map"}
    found = pytrec_eval.RelevanceEvaluator(judged, names).evaluate(run)
    return {name: [found[query][name] for query in run] for name in names}


@pytest.mark.parametrize("documents", [7, 300])
def test_ranking_measures_are_trec_evals(documents):
    scores, relevant = torch.randn(20, documents), torch.rand(20, documents) < torch.rand(20, 1) / 4
    relevant[:, 0] = True
    hits, expected = (
        relevant.gather(1, scores.argsort(descending=True)),
        trec_eval(scores, relevant),
    )
    assert ndcg(hits, 10).tolist() == pytest.approx(expected["ndcg_cut_10"], abs=1e-6)
    assert reciprocal_rank(hits).tolist() == pytest.approx(expected["recip_rank"], abs=1e-6)
    assert recall(hits, 100).tolist() == pytest.approx(expected["recall_100"], abs=1e-6)
    assert average_precision(hits).tolist() == pytest.approx(expected["map"], abs=1e-6)


def test_few_shot_splits_share_no_class_and_no_query_is_a_support(home):
    few = task(home, "prototype", **FEW_SHOT)
    classes = [set(few.dataset.labels[few.division[s]]) for s in ("train", "validation", "test")]
    assert sorted(label for each in classes for label in each) == list(range(10))
    for split, own in zip(("validation", "test"), classes[1:], strict=True):
        assert set(few.dataset.labels[few.split_data.support_rows(split)]) == own
        assert not set(few.split_data.support_rows(split)) & set(few.division[split])


def test_a_seed_draws_its_own_support_wherever_it_stands_and_the_queries_stay(home):
    few = task(home, "prototype", **FEW_SHOT)
    both, alone = (few.test_split(few.problem(streams)) for streams in (STREAMS, STREAMS[1:]))
    assert torch.equal(both.keys[:, 1:], alone.keys)
    assert not torch.equal(both.keys[0, 0], both.keys[0, 1])
    assert torch.equal(both.queries[0, 0], both.queries[0, 1])


def test_a_training_query_that_is_its_own_prototype_is_left_out(home):
    one_shot = task(home, "prototype", **FEW_SHOT | {"shots": 1})
    for batch in islice(one_shot.problem(STREAMS).batches(), 20):
        is_key = (batch.queries[0].unsqueeze(2) == batch.keys[0].unsqueeze(1)).all(-1).any(-1)
        assert torch.equal(is_key, batch.truth < 0)


def test_stored_features_take_their_precisions_bytes(home):
    def size(precision):
        return (
            task(home, "prototype", **FEW_SHOT, precision=precision).problem(STREAMS).frozen_bytes
        )

    values = 8 * len(task(home, "prototype", **FEW_SHOT).division.train)
    assert (size("fp32"), size("bf16")) == (4 * values, 2 * values)
    assert values < size("int8") < 2 * values


@pytest.fixture
def taxonomy(home):
    return task(home, "hierarchy", data=TAXONOMY, model="bert", steps=40)


def test_unadapted_ranking_is_by_the_models_cosine(taxonomy):
    rows, problem = taxonomy.division.validation, taxonomy.problem(STREAMS[:1])
    cosines = taxonomy.features("leaves", rows) @ taxonomy.features("inner", taxonomy.candidates).T
    expected = list(
        map(average_precision_score, taxonomy.dataset.ancestors[rows], cosines, strict=True)
    )
    found = problem.evaluate(problem.model(method("base"), 0), problem.validation)
    assert found["average_precision"][0].tolist() == pytest.approx(expected, abs=1e-6)


def test_a_method_learns_to_rank_ancestors(taxonomy):
    fits = (fit(taxonomy, method(kind, lr=0.03)) for kind in ("base", "lora"))
    base, lora = (f.score(f.problem.validation).metrics["average_precision"].mean() for f in fits)
    assert lora > base + 0.05


def test_a_timing_proxy_ranks_as_many_documents_and_embeds_few(home):
    whole = task(home, "retrieval", data=JUDGED, model="bert")
    keys = whole.timing_proxy().problem([Stream("regime", 0)]).keys[0, 0]
    assert len(keys) == len(whole.dataset.documents) > 100
    assert len(keys.round(decimals=3).unique(dim=0)) < 80


def test_each_seed_draws_its_own_classes_and_no_split_has_anothers(home):
    few = task(home, "prototype", **FEW_SHOT | {"latent_dim": None}, redraw_classes=True)
    streams = [Stream("regime", seed) for seed in range(4)]
    problem, drawn = few.problem(streams), []
    for split in ("train", "validation", "test"):
        rows, found = few.division[split], problem.matches(split)
        nearest = torch.cdist(found.queries[0], few.latent("inputs", rows)[None]).min(-1)
        assert nearest.values.max() < 0.02  # every query is an example of this split
        labels = torch.from_numpy(few.dataset.labels[rows])[nearest.indices]
        assert (labels.argsort(stable=True) == found.truth.argsort(stable=True)).all()
        drawn.append([frozenset(each.tolist()) for each in labels])
    for train, validation, test in zip(*drawn, strict=True):
        assert sorted([*train, *validation, *test]) == list(range(10))
    assert len(set(drawn[-1])) > 1
    alone = few.problem(streams[2:3]).matches("test")
    assert torch.equal(alone.keys[0, 0], problem.matches("test").keys[0, 2])
    assert (few.design, few.facts().test_examples) == ("redrawn", None)


@pytest.mark.parametrize("score", ["cosine", "euclidean", "lda"])
def test_a_fixed_score_predicts_as_scikit_learn_does(home, score):
    digits = task(home, "prototype", data="digits", latent_dim=16)
    train, queries = (digits.latent("inputs", digits.division[s]) for s in ("train", "validation"))
    labels = digits.dataset.labels[digits.division.train]
    centroids = NearestCentroid().fit(train, labels).centroids_
    inverse = LedoitWolf(assume_centered=True).fit(train.numpy() - centroids[labels]).precision_
    how = {"metric": "mahalanobis", "VI": inverse} if score == "lda" else {"metric": score}
    expected = pairwise_distances(queries.double(), centroids, **how).argmin(1)
    fits = fit(digits, method("fixed_score", score=score))
    assert not fits.steps
    assert validation_scores(fits)["prediction"][0].tolist() == expected.tolist()


@pytest.mark.parametrize("kind", ["base", "geoaft", "lora"])
def test_every_method_starts_from_the_fixed_score_that_is_best_on_validation(home, kind):
    digits = task(home, "prototype", data="digits", latent_dim=4, base_score="best")

    def accuracy(chosen):
        return float(validation_scores(untrained(digits, chosen))["accuracy"].mean())

    fixed = [accuracy(method("fixed_score", score=name)) for name in digits.fixed_scores]
    assert accuracy(method(kind)) == max(fixed) > min(fixed)


def test_a_key_prior_counts_the_parents_that_training_ranks_first(home):
    tree = task(home, "hierarchy", data=TAXONOMY, model="bert", target="parent")
    prior = untrained(tree, method("fixed_score", score="key_prior")).model.base_score.prior[0]
    parents = tree.dataset.parents[tree.division.train]
    counts = (parents / parents.sum(1, keepdims=True)).sum(0)
    assert prior.exp().tolist() == pytest.approx(counts + 0.5, abs=1e-4)
    assert tree.main_metric == "parent_mrr"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (FEW_SHOT | {"base_score": "key_prior"}, "no fixed score 'key_prior'; choose from cosine"),
        ({"data": "digits", "redraw_classes": True}, "only `shots` divides the classes"),
    ],
)
def test_an_option_that_the_classes_do_not_allow_is_refused(home, options, message):
    refused = task(home, "prototype", **options)
    with pytest.raises(InputError, match=message):
        refused.facts(), refused.trainable_parameters(method("base"))
