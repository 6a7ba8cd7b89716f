import json
from pathlib import Path

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import geoaft
from geoaft.errors import InputError
from tests.models import tiny
from tests.models.tiny import assert_same, inputs

MANIFEST, TENSORS = "geoaft_config.json", "geoaft_model.safetensors"


@pytest.fixture
def folder(tmp_path):
    geoaft.save_adapter(tiny.trained(tiny.build("bert")), tmp_path)
    return tmp_path


def assert_refused(model, folder, message):
    before = tiny.snapshot(model)
    with pytest.raises(InputError, match=message):
        geoaft.load_adapter(model, folder)
    assert tiny.snapshot(model) == before


def test_a_save_holds_only_the_adapter_and_the_task_head(folder):
    assert sorted(path.name for path in folder.iterdir()) == [MANIFEST, TENSORS]
    per_head = 2 * 8 * tiny.HEAD_DIM + 3  # two projections; α, p and c
    expected = tiny.LAYERS * tiny.HEADS * per_head + 2 * (tiny.WIDTH + 1)
    assert sum(t.numel() for t in load_file(folder / TENSORS).values()) == expected


def test_a_loaded_adapter_is_trainable_and_saves_the_same_bytes(folder):
    model = geoaft.load_adapter(tiny.build("bert"), str(folder))
    assert all(p.requires_grad for p in tiny.adapter_parameters(model).values())
    geoaft.save_adapter(model, folder / "again")
    for name in MANIFEST, TENSORS:
        assert (folder / "again" / name).read_bytes() == (folder / name).read_bytes()


def test_weights_that_the_user_unfroze_are_saved(tmp_path):
    model = tiny.attached(tiny.build("gpt2"))
    model.transformer.h[0].mlp.requires_grad_()
    model.lm_head.requires_grad_()
    geoaft.save_adapter(tiny.disturb(model), tmp_path)
    loaded = geoaft.load_adapter(tiny.build("gpt2"), tmp_path)
    assert torch.equal(loaded(**inputs(model)).logits, model(**inputs(model)).logits)


@pytest.mark.parametrize("name", ["bert", "vit", "t5"])
def test_save_pretrained_writes_a_folder_that_holds_base_and_adapter(name, tmp_path):
    model = tiny.trained(tiny.build(name), lora_rank=2)
    model.save_pretrained(tmp_path)
    loaded = geoaft.load_adapter(type(model).from_pretrained(tmp_path), tmp_path)
    assert_same(loaded(**inputs(model)).logits, model(**inputs(model)).logits)


def test_an_adapter_saved_in_format_1_still_gives_its_outputs():
    folder = Path(__file__).parent / "format_1"
    base = hf.AutoModelForSequenceClassification.from_pretrained(folder / "base")
    model = geoaft.load_adapter(base, folder / "adapter")
    recorded = json.loads((folder / "outputs.json").read_text())
    logits = model(torch.tensor(recorded["input_ids"])).logits
    assert_same(logits, torch.tensor(recorded["logits"]))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("roberta", {}, "for the bert architecture, and this model is roberta"),
        ("bert", {"num_attention_heads": 2}, "another shape .heads 4, not 2"),
        ("bert", {"num_hidden_layers": 3}, "another shape .encoder layers 2, not 3"),
        ("bert", {"seed": 1}, "weights differ by .*check_base=False"),
    ],
)
def test_another_base_model_is_refused(folder, name, changes, message):
    assert_refused(tiny.build(name, **changes), folder, message)


def test_another_task_head_is_refused(folder):
    model = tiny.build("bert")
    assert_refused(model.bert, folder, r"trained with classifier\.weight, which BertModel")
    model.classifier = torch.nn.Linear(tiny.WIDTH, 5)
    assert_refused(model, folder, r"classifier\.\w+: saved with shape \(2,.*needs \(5,")


def test_the_check_of_the_base_weights_can_be_waived(folder):
    model = geoaft.load_adapter(tiny.build("bert", seed=1), folder, check_base=False)
    assert torch.equal(model.classifier.bias, load_file(folder / TENSORS)["model.classifier.bias"])


@pytest.mark.parametrize("name", [MANIFEST, TENSORS])
@pytest.mark.parametrize("share", [0, 0.05, 0.9])
def test_a_truncated_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(share * len(content))])
    assert_refused(tiny.build("bert"), folder, f"{name}: truncated")


@pytest.mark.parametrize("name", [MANIFEST, TENSORS])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    assert_refused(tiny.build("bert"), folder, f"{name}: no such file")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.pop("encoder.1.term.gate"), r"missing tensors: encoder\.1\.term\.gate"),
        (lambda t: t.update(stray=torch.ones(1)), "extra tensors: stray"),
        (lambda t: t["encoder.1.term.gate"].zero_(), "damaged, or from another save"),
    ],
)
def test_changed_tensors_are_named(folder, edit, message):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / TENSORS).items()}
    edit(tensors)
    save_file(tensors, folder / TENSORS)
    assert_refused(tiny.build("bert"), folder, message)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format=3), "format: this geoaft reads formats 1 to 2, not 3.*upgrade"),
        (lambda m: m.pop("base"), "base: this key is required"),
        (lambda m: m["config"].update(family="lq"), "config.family: no family 'lq'"),
    ],
)
def test_a_bad_manifest_is_named(folder, edit, message):
    manifest = json.loads((folder / MANIFEST).read_text())
    edit(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))
    assert_refused(tiny.build("bert"), folder, f"{MANIFEST}: {message}")


def test_loading_onto_an_adapted_model_is_refused(folder):
    assert_refused(tiny.attached(tiny.build("bert")), folder, "already has a GeoAFT adapter")


def test_saving_needs_an_adapter_and_a_folder(folder):
    with pytest.raises(InputError, match="no GeoAFT adapter to save"):
        geoaft.save_adapter(tiny.build("bert"), folder)
    with pytest.raises(InputError, match="is a file"):
        geoaft.save_adapter(tiny.attached(tiny.build("bert")), folder / MANIFEST)
