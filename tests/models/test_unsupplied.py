"""What is loaded computes what was saved, also where the checkpoint did not supply a weight."""

import copy
import json

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file

import geoaft
from geoaft.errors import InputError
from tests.models import checkpoints, tiny
from tests.models.checkpoints import output

CLASSIFIER, LANGUAGE_MODEL = hf.AutoModelForSequenceClassification, hf.AutoModelForCausalLM


def resized(model):
    model.resize_token_embeddings(tiny.VOCABULARY + 4, mean_resizing=False)
    return model


def saved_names(folder):
    names = load_file(folder / "geoaft_model.safetensors")
    return {name.removeprefix("model.") for name in names if name.startswith("model.")}


@pytest.fixture
def no_pooler(tmp_path):
    return checkpoints.save(tmp_path / "base", "bert", hf.AutoModelForMaskedLM)


@pytest.mark.parametrize("copied", ["never", "before attaching", "after attaching"])
def test_a_new_pooler_is_saved_and_stays_frozen_and_saved(no_pooler, copied, tmp_path):
    model = CLASSIFIER.from_pretrained(no_pooler)
    model = tiny.trained(copy.deepcopy(model) if copied == "before attaching" else model)
    model = copy.deepcopy(model) if copied == "after attaching" else model
    expected = output(model)
    for folder in (tmp_path / "first", tmp_path / "second"):
        geoaft.save_adapter(model, folder)
        model = geoaft.load_adapter(CLASSIFIER.from_pretrained(no_pooler), folder)
        assert torch.equal(output(model), expected)
        assert not model.bert.pooler.dense.weight.requires_grad


def test_only_what_the_checkpoint_lacks_is_saved(no_pooler, tmp_path):
    geoaft.save_adapter(tiny.attached(CLASSIFIER.from_pretrained(no_pooler)), tmp_path)
    modules = {name.rpartition(".")[0] for name in saved_names(tmp_path)}
    assert modules == {"classifier", "bert.pooler.dense"}


def test_a_new_pooler_follows_the_adapter_to_another_head(no_pooler, tmp_path):
    model = tiny.trained(hf.AutoModel.from_pretrained(no_pooler))
    geoaft.save_adapter(model, tmp_path)
    loaded = geoaft.load_adapter(CLASSIFIER.from_pretrained(no_pooler), tmp_path)
    assert torch.equal(loaded.bert.pooler.dense.weight, model.pooler.dense.weight)
    loaded = geoaft.load_adapter(hf.AutoModelForMaskedLM.from_pretrained(no_pooler), tmp_path)
    assert torch.equal(output(loaded.bert), output(model))


@pytest.mark.parametrize("name", ["gpt2", "llama"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_resized_embeddings_are_saved(name, when, tmp_path):
    base = checkpoints.save(tmp_path / "base", name)
    model = LANGUAGE_MODEL.from_pretrained(base)
    model = tiny.trained(resized(model)) if when == "before" else resized(tiny.trained(model))
    geoaft.save_adapter(model, tmp_path)
    loaded = geoaft.load_adapter(resized(LANGUAGE_MODEL.from_pretrained(base)), tmp_path)
    assert torch.equal(output(loaded), output(model))
    with pytest.raises(InputError, match=r"saved with shape \(54, 32\).*as it was built"):
        geoaft.load_adapter(LANGUAGE_MODEL.from_pretrained(base), tmp_path)


def test_embeddings_of_the_checkpoints_size_are_not_saved(tmp_path):
    model = LANGUAGE_MODEL.from_pretrained(checkpoints.save(tmp_path / "base", "llama"))
    geoaft.save_adapter(tiny.attached(model), tmp_path)
    assert saved_names(tmp_path) == set()


def test_running_statistics_are_saved(tmp_path):
    def load():
        model = CLASSIFIER.from_pretrained(base)
        model.bert.pooler.activation = torch.nn.BatchNorm1d(tiny.WIDTH)
        return model

    base = checkpoints.save(tmp_path / "base", "bert")
    model = tiny.trained(load())
    model.train()(**tiny.inputs(model))
    geoaft.save_adapter(model, tmp_path)
    assert torch.equal(output(geoaft.load_adapter(load(), tmp_path)), output(model))


def test_a_change_to_one_row_outside_the_blocks_or_to_a_vector_is_refused(tmp_path):
    geoaft.save_adapter(tiny.attached(tiny.build("bert")), tmp_path)
    for name, parameter in tiny.build("bert").bert.named_parameters():
        if parameter.dim() == 1 or ".layer." not in name:
            model = tiny.build("bert")
            changed = model.bert.get_parameter(name).data
            (changed if changed.dim() == 1 else changed[-1]).add_(0.01)
            with pytest.raises(InputError, match=f"{name} differs"):
                geoaft.load_adapter(model, tmp_path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("seed", range(3))
def test_rounding_is_not_taken_for_a_change(dtype, seed, tmp_path):
    def build():
        return tiny.disturb(tiny.build("bert", seed), 1e-3)

    model = tiny.trained(build())
    geoaft.save_adapter(model, tmp_path)
    tiny.assert_same(
        output(geoaft.load_adapter(build().to(dtype), tmp_path)).float(), output(model), 0.2
    )


def test_format_1_is_refused_where_it_would_run_on_a_redrawn_pooler(tmp_path):
    model = CLASSIFIER.from_pretrained(checkpoints.save(tmp_path / "whole", "bert"))
    geoaft.save_adapter(tiny.attached(model), tmp_path)
    path = tmp_path / "geoaft_config.json"
    manifest = json.loads(path.read_text()) | {"format": 1}
    del manifest["frozen_tensors"], manifest["whole_model"], manifest["base"]["sketches"]
    path.write_text(json.dumps(manifest))
    model = CLASSIFIER.from_pretrained(tmp_path / "whole")
    model.bert.pooler.dense = torch.nn.Linear(tiny.WIDTH, tiny.WIDTH)
    with pytest.raises(InputError, match=r"holds bert\.pooler\.dense\.bias.*drawn at random"):
        geoaft.load_adapter(model, tmp_path)
