from itertools import islice

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid

from geoaft import registry
from geoaft.data.sets import digits
from geoaft.tasks.frozen.prototype import Prototype
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.synthetic.task import Synthetic
from geoaft.training.fitting import Fits

STREAMS = [Stream("regime", seed) for seed in (1000, 1001, 1002)]


def trained(task, kind, **options):
    method = registry.load("method", kind).parse(options)
    fits = Fits(task.problem(STREAMS), [method] * len(STREAMS), task.steps)
    fits.train()
    return fits.score(fits.problem.validation)


def synthetic(steps=500, **teacher):
    return Synthetic.parse({"teacher": teacher, "steps": steps})


def test_a_learned_lp_recovers_its_teacher_and_finds_p():
    outcome = trained(synthetic(1000, family="lp", p=1.5), "geoaft", dim=4, p=1, lr=0.03)
    assert outcome.metrics["recovery"].min() > 0.98
    assert (outcome.description["p"] - 1.5).abs().max() < 0.05
    torch.testing.assert_close(
        outcome.description["p_error"], (outcome.description["p"] - 1.5).abs()
    )


def test_mahalanobis_finds_its_teachers_metric_up_to_scale():
    outcome = trained(
        synthetic(family="mahalanobis"), "geoaft", family="mahalanobis", dim=4, lr=0.03
    )
    assert outcome.metrics["recovery"].min() > 0.98
    assert outcome.description["metric_error"].max() < 0.02
    assert outcome.description["residual_ratio"].tolist() == pytest.approx([1.5] * 3, abs=0.15)


def test_lora_recovers_a_bilinear_teacher():
    assert trained(synthetic(family="dot"), "lora", lr=0.03).metrics["recovery"].min() > 0.98


def test_the_unadapted_model_recovers_nothing_and_its_kl_is_torchs():
    task = synthetic(family="l1")
    outcome, split = trained(task, "base"), task.problem(STREAMS).validation
    student = (split.q @ split.k.mT / 4).log_softmax(-1)
    kl = torch.nn.functional.kl_div(student, split.attention, reduction="none").sum(-1).mean((0, 2))
    torch.testing.assert_close(outcome.metrics["kl"].float(), kl)
    assert not outcome.metrics["recovery"].any()


def test_a_seeds_data_does_not_depend_on_its_place_in_a_batch():
    task = synthetic(family="lp")
    together, alone = task.problem(STREAMS), task.problem(STREAMS[2:])
    pairs = [
        (together.validation, alone.validation),
        (task.test_split(together), task.test_split(alone)),
    ]
    pairs += islice(zip(together.batches(), alone.batches(), strict=True), 40)
    for many, one in pairs:
        assert all(torch.equal(a[:, 2:], b) for a, b in zip(many, one, strict=True))
    assert not torch.equal(together.train.q[:, 0], together.train.q[:, 1])


def test_splits_of_generated_data_and_the_start_share_no_random_numbers():
    task = synthetic(family="lp")
    problem = task.problem(STREAMS[:1])
    firsts = {
        split.q[0, 0, 0, 0].item()
        for split in (problem.train, problem.validation, task.test_split(problem))
    }
    assert len(firsts) == 3
    start = problem.model(registry.load("method", "geoaft").parse({"dim": 4}), 0).term
    assert (
        start.query_projection - problem.teachers[STREAMS[0]].query_projection
    ).abs().max() > 0.1


def test_batches_visit_every_example_equally_often():
    orders = torch.cat(list(islice(batch_orders(STREAMS, 10, 4), 5)), 1)
    assert all(row.bincount().tolist() == [2] * 10 for row in orders)


def test_unadapted_prototype_scores_agree_with_scikit_learn():
    task = Prototype.parse({"data": "digits", "latent_dim": 8, "temperature": False})
    data, train, validation = digits.load(), task.division.train, task.division.validation
    pca = PCA(8, svd_solver="full").fit(data.inputs[train])
    latent = pca.transform(data.inputs[train])
    means = NearestCentroid().fit(latent, data.labels[train]).centroids_
    scores = pca.transform(data.inputs[validation]) @ means.T / np.mean(latent**2) / 8**0.5
    metrics = trained(task, "base").metrics
    assert metrics["accuracy"][0].tolist() == (scores.argmax(1) == data.labels[validation]).tolist()
    expected = log_loss(data.labels[validation], torch.tensor(scores).softmax(1))
    assert metrics["log_loss"][0].mean().item() == pytest.approx(expected, rel=1e-5)


def test_base_learns_the_temperature_that_every_method_gets():
    fixed, learned = (
        trained(
            Prototype.parse({"data": "digits", "latent_dim": 8, "steps": 100, "temperature": t}),
            "base",
            lr=0.03,
        )
        for t in (False, True)
    )
    assert torch.equal(learned.metrics["accuracy"], fixed.metrics["accuracy"])
    assert learned.metrics["log_loss"].mean() < fixed.metrics["log_loss"].mean()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(
            (kind, {})
            for kind in registry.REGISTRY["method"]
            if kind != "base" and not registry.load("method", kind).needs
        ),
        *(("geoaft", {"family": name}) for name in registry.REGISTRY["family"]),
        ("geoaft", {"family": "dynamic", "given": "neighbourhood"}),
        ("router", {"compiled": True}),
    ],
    ids=str,
)
def test_every_method_and_family_learns_on_frozen_features(kind, options):
    task = Prototype.parse({"data": "digits", "latent_dim": 8, "steps": 20, "temperature": False})
    outcome, base = trained(task, kind, lr=0.03, **options), trained(task, "base")
    assert not outcome.diverged.any()
    assert outcome.metrics["log_loss"].mean() < base.metrics["log_loss"].mean()


def test_a_teachers_own_sample_keeps_to_the_limit_of_a_split(monkeypatch):
    counts = {f"{split}_sequences": 2 for split in ("train", "validation", "test")}
    task = Synthetic.parse({"teacher": {"family": "l1"}, "tokens": 64} | counts)
    monkeypatch.setattr("geoaft.tasks.synthetic.task.MAX_VALUES", 3 * 64 * (64 + 2 * 16))
    drawn, randn = [], torch.randn
    monkeypatch.setattr(torch, "randn", lambda shape, **k: drawn.append(shape) or randn(shape, **k))
    task.problem(STREAMS[:1])
    assert max(shape[1] for shape in drawn) == 3


@pytest.mark.parametrize("family", registry.REGISTRY["family"])
def test_a_teacher_scores_the_same_in_parts_as_all_at_once(monkeypatch, family):
    task = synthetic(family=family)
    whole = task.problem(STREAMS).train
    monkeypatch.setattr("geoaft.geometry.residual._PAIRS_AT_ONCE", 5 * 256 * 16)
    torch.testing.assert_close(task.problem(STREAMS).train, whole)
