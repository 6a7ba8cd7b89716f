"""Sentence Transformers, and its trainer."""

import pytest
import torch
import transformers as hf
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.sentence_transformer.modules import Dense

import geoaft
from tests.models import checkpoints, tiny
from tests.models.checkpoints import SHORT_RUN, TEXTS
from tests.models.tiny import assert_differ, assert_same


@pytest.fixture
def base(tmp_path):
    return checkpoints.save(tmp_path / "base", "bert", hf.AutoModel)


def load(folder):
    return SentenceTransformer(str(folder), device="cpu", local_files_only=True)


def attached(model):
    return geoaft.attach(model, geoaft.GeoAFTConfig(), calibration=TEXTS)


def embed(model):
    return model.encode(TEXTS, convert_to_tensor=True)


def test_texts_calibrate_as_their_tokens_do(base):
    batch = checkpoints.tokenizer()(TEXTS, padding=True, return_tensors="pt")
    inner = geoaft.attach(hf.AutoModel.from_pretrained(base), geoaft.GeoAFTConfig(), batch)
    assert_same(attached(load(base))[0].model.state_dict(), inner.state_dict(), 0)


@pytest.mark.parametrize("name", ["bert", "t5"])
def test_a_saved_folder_gives_the_trained_embeddings(name, tmp_path):
    base = checkpoints.save(tmp_path / "base", name, hf.AutoModel)
    model = tiny.disturb(attached(load(base)))
    assert_differ(embed(model), embed(load(base)))
    model.save(str(tmp_path / "whole"), create_model_card=False)
    loaded = load(tmp_path / "whole")
    assert torch.equal(embed(loaded), embed(model))
    with geoaft.disable_adapter(loaded):
        assert torch.equal(embed(loaded), embed(load(base)))


@pytest.mark.parametrize("with_lora", [False, True])
def test_an_adapter_is_saved_with_the_layers_after_the_pooling(base, with_lora, tmp_path):
    def build():
        return load(base).append(Dense(tiny.WIDTH, 4))

    model = attached(build())
    if with_lora:
        model.add_adapter(tiny.lora("bert"))
    geoaft.save_adapter(tiny.disturb(model), tmp_path / "adapter")
    assert torch.equal(embed(geoaft.load_adapter(build(), tmp_path / "adapter")), embed(model))


def train(base, with_lora, folder, resume=None, **options):
    model = attached(load(base))
    if with_lora:
        model.add_adapter(tiny.lora("bert"))
    pairs = Dataset.from_dict({"anchor": TEXTS, "positive": TEXTS[1:] + TEXTS[:1]})
    arguments = SentenceTransformerTrainingArguments(
        str(folder),
        **SHORT_RUN,
        **options,
    )
    loss = MultipleNegativesRankingLoss(model)
    trainer = SentenceTransformerTrainer(model, arguments, pairs, eval_dataset=pairs, loss=loss)
    trainer.train(resume_from_checkpoint=resume)
    return trainer


@pytest.mark.parametrize("with_lora", [False, True])
def test_the_trainer_resumes_and_loads_its_best_model(base, with_lora, tmp_path):
    last = embed(train(base, with_lora, tmp_path / "run").model)
    halfway = tmp_path / "run/checkpoint-2"
    assert_differ(embed(load(halfway)), last)
    assert_same(embed(load(tmp_path / "run/checkpoint-4")), last)
    assert_same(embed(train(base, with_lora, tmp_path / "resumed", str(halfway)).model), last)

    # The loss falls, so by this measure the best model is not the last.
    best = {"metric_for_best_model": "loss", "greater_is_better": True}
    evaluating = {"eval_strategy": "steps", "eval_steps": 2, "load_best_model_at_end": True}
    trainer = train(base, with_lora, tmp_path / "best", **best, **evaluating)
    assert trainer.state.best_model_checkpoint.endswith("checkpoint-2")
    assert_same(embed(trainer.model), embed(load(trainer.state.best_model_checkpoint)))
