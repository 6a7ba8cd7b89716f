"""Studies on models with windows, kinds of layer, scaled embeddings or scaled logits."""

import shutil

import pytest
import torch
import transformers as hf

from geoaft.errors import InputError
from geoaft.tasks.streams import Stream
from tests.models import sweep, tiny
from tests.tasks.own import (
    ARTICLES,
    DECODERS,
    ENCODERS,
    TEXTS,
    fit,
    method,
    task,
    untrained,
    validation_scores,
)
from tests.tasks.test_pretrained import opened, pooled, whole_with_the_same_adapter


@pytest.fixture
def saved(home, tmp_path):
    """Saves a tiny model as "model" in a study's folder. Its windows are shorter than the texts."""

    def save(model_type):
        shutil.copy(home / "texts.csv", tmp_path)
        hf.AutoTokenizer.from_pretrained(home / "gpt2").save_pretrained(tmp_path / "model")
        sweep.runnable(model_type)[0].save_pretrained(tmp_path / "model")
        return tmp_path

    return save


@pytest.mark.parametrize(
    ("model_type", "packs"),
    [
        ("qwen3", True),
        ("xlm-roberta", True),
        ("opt", True),
        ("gemma2", False),
        ("modernbert", False),
    ],
)
def test_texts_through_the_top_layer_equal_the_whole_model(saved, model_type, packs):
    home = saved(model_type)
    texts = task(home, "classification", data=TEXTS, model="model", layers=1, steps=2)
    texts.facts()
    problem = texts.problem([Stream("regime", 0)])
    model = opened(problem, method(lora_rank=1))
    assert model.network.entry.packs == packs
    whole = whole_with_the_same_adapter(hf.AutoModel, home / "model", model, 1, lora_rank=1)
    tokenizer = hf.AutoTokenizer.from_pretrained(home / "model")
    rows = texts.dataset.inputs[texts.division.validation].tolist()
    expected = [whole(**tokenizer(row, return_tensors="pt"))[0][0].mean(0) for row in rows]
    tiny.assert_same(pooled(model, problem.validation.feed), torch.stack(expected))
    gates = [p for name, p in fit(texts, method()).model.named_parameters() if "gate" in name[-4:]]
    assert gates and all(gate.all() for gate in gates)


@pytest.mark.parametrize("name", ENCODERS + DECODERS)
def test_models_without_windows_still_share_rows(home, name):
    assert task(home, "classification", data=TEXTS, model=name).backbone.upper(1).entry.packs


@pytest.mark.parametrize("model_type", ["mistral", "cohere", "phi"])
def test_a_loss_is_transformers_own_with_a_window_or_scaled_or_biased_logits(saved, model_type):
    home = saved(model_type)
    articles = task(home, "language_model", data=ARTICLES, model="model", layers=1)
    problem = articles.problem([Stream("regime", 0)])
    model = opened(problem, method())
    model.head = articles.blank_head()
    whole = whole_with_the_same_adapter(hf.AutoModelForCausalLM, home / "model", model, 1)
    tokenizer = hf.AutoTokenizer.from_pretrained(home / "model")
    texts = articles.dataset.texts[articles.division.validation]
    rows = [torch.tensor([tokenizer(text).input_ids]) for text in texts]
    with torch.no_grad():
        expected = torch.stack([whole(ids, labels=ids).loss for ids in rows])
        tiny.assert_same(problem.evaluate(model, problem.validation)["loss"][0].float(), expected)


@pytest.mark.parametrize(
    ("model_type", "kind", "message"),
    [
        ("gemma2", "language_model", "model: its logits are not linear"),
        ("albert", "classification", "model: its layers are not one list"),
        ("gemma4_text", "classification", "model: its top layers .*`cache: false`"),
        ("clip", "classification", "model: a study takes one encoder or decoder"),
    ],
)
def test_a_model_that_a_study_would_change_is_refused(saved, model_type, kind, message):
    data = ARTICLES if kind == "language_model" else TEXTS
    regime = task(saved(model_type), kind, data=data, model="model", layers=1)
    with pytest.raises(InputError, match=message):
        regime.facts()
        regime.prepare()


@pytest.mark.parametrize("model_type", ["gemma2", "albert", "gemma4_text"])
def test_a_model_that_cannot_be_cut_trains_whole(saved, model_type):
    kind, data = (
        ("language_model", ARTICLES) if model_type == "gemma2" else ("classification", TEXTS)
    )
    regime = task(saved(model_type), kind, data=data, model="model", cache=False, steps=3)
    regime.facts()
    regime.prepare()
    trained, base = (validation_scores(fit(regime, method(each))) for each in ("geoaft", "base"))
    loss = "loss" if model_type == "gemma2" else "log_loss"
    assert not torch.equal(trained[loss], base[loss])
    start, base = (
        validation_scores(untrained(regime, method(each))) for each in ("geoaft", "base")
    )
    tiny.assert_same(start[loss], base[loss])


def test_positions_that_start_after_the_padding_token_shorten_the_longest_text(saved):
    texts = task(saved("xlm-roberta"), "classification", data=TEXTS, model="model", max_tokens=63)
    with pytest.raises(InputError, match="at most 62 tokens"):
        texts.facts()
