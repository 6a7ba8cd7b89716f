"""Unadapted scores of real models, against other libraries. Data sets are used if they are here."""

import numpy as np
import pytest
import torch
import transformers as hf

from geoaft.data.sets import fetching
from geoaft.run_context import RunContext
from geoaft.tasks.streams import Stream
from tests.tasks.own import fit, method, task
from tests.tasks.test_frozen_features import trec_eval

pytestmark = pytest.mark.real
MINILM, PYTHIA = "sentence-transformers/all-MiniLM-L6-v2", "EleutherAI/pythia-14m"


def unadapted(home, kind, **options):
    if not (fetching.folder() / options["data"]).is_dir():
        pytest.skip(f"GEOAFT_DATA does not hold {options['data']}")
    natural = task(home, kind, **options)
    problem = natural.problem([Stream("regime", 0)])
    return natural, problem


def scores(problem, model=None):
    with torch.no_grad():
        found = problem.evaluate(model or problem.model(method("base"), 0), problem.validation)
    return {name: values[0].tolist() for name, values in found.items()}


@pytest.fixture(scope="module")
def encoder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MINILM, device="cpu")


def test_embeddings_are_sentence_transformers_at_the_pinned_commit(tmp_path, encoder):
    texts = [f"{'a longer and ' * n}quite plain sentence, number {n}" for n in range(20)]
    rows = (f'"{text}",c{n % 2}' for n, text in enumerate(texts))
    (tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]))
    data = {"path": "texts.csv", "text": "text", "label": "label"}
    frozen = task(tmp_path, "prototype", data=data, model=MINILM, max_tokens=256)
    assert len(frozen.facts().hashes[MINILM]) == 40
    np.testing.assert_allclose(
        frozen.features("inputs", np.arange(20)), encoder.encode(texts), atol=1e-5
    )
    pinned = frozen.within(RunContext(tmp_path, revisions={MINILM: "0" * 40}))
    assert pinned.encoder.checkpoint.revision == "0" * 40


def test_cranfield_scores_are_sentence_transformers_and_trec_evals(tmp_path, encoder):
    retrieval, problem = unadapted(
        tmp_path, "retrieval", data="cranfield", model=MINILM, max_tokens=32
    )
    data, rows = retrieval.dataset, retrieval.division.validation
    encoder.max_seq_length = 32
    sides = (encoder.encode(texts.tolist()) for texts in (data.queries[rows], data.documents))
    expected, found = trec_eval(encoder.similarity(*sides), data.relevant[rows]), scores(problem)
    encoder.max_seq_length = 256
    for ours, theirs in (
        ("ndcg_at_10", "ndcg_cut_10"),
        ("mrr", "recip_rank"),
        ("recall_at_100", "recall_100"),
    ):
        assert np.mean(found[ours]) == pytest.approx(np.mean(expected[theirs]), abs=2e-3)


def test_banking77_accuracy_is_sentence_transformers_and_scikit_learns(tmp_path, encoder):
    from sklearn.decomposition import PCA
    from sklearn.neighbors import NearestCentroid

    splits = {"max_train": 400, "max_validation": 200}
    options = {"data": "banking77", "model": MINILM, "max_tokens": 256, "latent_dim": 32}
    prototype, problem = unadapted(tmp_path, "prototype", splits=splits, **options)
    data, train, rows = prototype.dataset, prototype.division.train, prototype.division.validation
    known, asked = (encoder.encode(data.inputs[each].tolist()) for each in (train, rows))
    pca = PCA(32, svd_solver="full").fit(known)
    means = NearestCentroid().fit(pca.transform(known), data.labels[train]).centroids_
    expected = (pca.transform(asked) @ means.T).argmax(1) == data.labels[rows]
    assert scores(problem)["accuracy"] == expected.tolist()


def test_wikitext_losses_are_transformers_own(tmp_path):
    options = {"max_tokens": 64, "scored_tokens": 64, "splits": {"max_train": 1}}
    articles, problem = unadapted(
        tmp_path, "language_model", data="wikitext2", model=PYTHIA, **options
    )
    model = articles.build(method("base"), articles.blank_head(), torch.Generator(), None)
    whole = hf.AutoModelForCausalLM.from_pretrained(PYTHIA, dtype=torch.float32)
    texts = articles.dataset.texts[articles.division.validation].tolist()
    rows = hf.AutoTokenizer.from_pretrained(PYTHIA)(texts).input_ids
    expected = [whole(ids := torch.tensor([row[:65]]), labels=ids).loss.item() for row in rows]
    assert scores(problem, model)["loss"] == pytest.approx(expected, abs=1e-3)


def test_a_trained_jepas_probe_beats_a_random_encoders(tmp_path):
    jepa, problem = unadapted(tmp_path, "jepa", data="fashion_mnist", steps=300)
    trained = scores(problem, fit(jepa, method("base", lr=0.003)).model)
    assert np.mean(trained["probe_accuracy"]) > np.mean(scores(problem)["probe_accuracy"]) + 0.03
