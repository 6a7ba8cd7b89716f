"""GeoAFT beside a PEFT LoRA."""

import copy

import peft
import pytest
import torch
from peft import PeftModel, get_peft_model
from safetensors.torch import load_file, save_file

import geoaft
from geoaft.errors import InputError
from tests.models import tiny
from tests.models.tiny import assert_same, inputs, lora, with_lora

both_orders = pytest.mark.parametrize("order", ["before", "after"])


def logits(model):
    return model(**inputs(model)).logits


@both_orders
@pytest.mark.parametrize("task_type", [None, "SEQ_CLS"])
def test_both_adapters_and_the_head_train(order, task_type):
    model = tiny.disturb(with_lora("bert", order, task_type=task_type))
    logits(model).square().sum().backward()
    moved = {name for name, p in model.named_parameters() if p.grad is not None and p.grad.any()}
    assert moved == {
        name
        for name, _ in model.named_parameters()
        if any(part in name for part in (".geoaft.", ".lora_", ".classifier."))
        and "original_module" not in name
    }


@both_orders
@pytest.mark.parametrize("save", [geoaft.save_adapter, lambda m, to: m.save_pretrained(to)])
@pytest.mark.parametrize(
    ("name", "task_type"), [("bert", None), ("bert", "SEQ_CLS"), ("gpt2", None), ("vit", None)]
)
def test_both_are_saved_and_load_trainable(order, save, name, task_type, tmp_path):
    model = tiny.disturb(with_lora(name, order, task_type=task_type))
    save(model, tmp_path)
    loaded = geoaft.load_adapter(tiny.build(name), tmp_path)
    assert torch.equal(logits(loaded), logits(model))
    assert [p.requires_grad for p in loaded.parameters()] == [
        p.requires_grad for p in model.parameters()
    ]


@pytest.mark.parametrize("settings", [{"bias": "all"}, {"use_dora": True}])
def test_variants_of_lora_reload(settings, tmp_path):
    model = tiny.disturb(with_lora("bert", "after", task_type="SEQ_CLS", **settings))
    geoaft.save_adapter(model, tmp_path)
    assert torch.equal(logits(geoaft.load_adapter(tiny.build("bert"), tmp_path)), logits(model))


@pytest.mark.parametrize(
    "edit", [dict.popitem, lambda tensors: tensors.update({"x.lora_A.weight": torch.ones(1)})]
)
def test_a_missing_or_extra_lora_tensor_is_named(edit, tmp_path):
    geoaft.save_adapter(with_lora("bert", "after"), tmp_path)
    path = tmp_path / "adapter_model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    edit(tensors)
    save_file(tensors, path)
    with pytest.raises(InputError, match=r"lora_.\.weight is missing or extra"):
        geoaft.load_adapter(tiny.build("bert"), tmp_path)


def test_a_deep_copy_saves_its_own_tensors(tmp_path):
    twin = tiny.disturb(copy.deepcopy(with_lora("bert", "after")))
    twin.save_pretrained(tmp_path)
    assert torch.equal(logits(geoaft.load_adapter(tiny.build("bert"), tmp_path)), logits(twin))


def test_named_adapters_load_with_the_same_one_active(tmp_path):
    model = with_lora("bert", "after")
    model.add_adapter("second", lora("bert"))
    model.set_adapter("second")
    assert all(p.requires_grad for p in tiny.adapter_parameters(model).values())
    geoaft.save_adapter(tiny.disturb(model), tmp_path)
    loaded = geoaft.load_adapter(tiny.build("bert"), tmp_path)
    assert set(loaded.peft_config) == {"default", "second"}
    assert torch.equal(logits(loaded), logits(model))


def test_a_lora_added_through_transformers_is_saved_too(tmp_path):
    model = tiny.attached(tiny.build("gpt2"))
    model.add_adapter(lora("gpt2"))
    assert all(p.requires_grad for p in tiny.adapter_parameters(model).values())
    geoaft.save_adapter(tiny.disturb(model), tmp_path)
    assert torch.equal(logits(geoaft.load_adapter(tiny.build("gpt2"), tmp_path)), logits(model))


def test_a_lora_that_the_user_loaded_must_be_the_saved_one(tmp_path):
    model = tiny.disturb(with_lora("bert", "after"))
    geoaft.save_adapter(model, tmp_path)
    same = PeftModel.from_pretrained(tiny.build("bert"), tmp_path)
    assert torch.equal(logits(geoaft.load_adapter(same, tmp_path)), logits(model))
    with pytest.raises(InputError, match="pass the base model, and both are loaded"):
        geoaft.load_adapter(PeftModel(tiny.build("bert"), lora("bert")), tmp_path)


@both_orders
def test_merging_the_lora_keeps_the_adapter_and_changes_its_base(order, tmp_path):
    model = tiny.disturb(with_lora("bert", order))
    expected = logits(model)
    merged = model.merge_and_unload()
    assert_same(logits(merged), expected)
    merged.save_pretrained(tmp_path)
    assert_same(logits(geoaft.load_adapter(merged.from_pretrained(tmp_path), tmp_path)), expected)
    with pytest.raises(InputError, match="weights differ"):
        geoaft.load_adapter(tiny.build("bert"), tmp_path)


def test_saving_the_model_inside_a_peft_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="pass the PeftModel"):
        geoaft.save_adapter(with_lora("bert", "after").get_base_model(), tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("adapter_model.safetensors", "adapter_model.safetensors: truncated"),
        ("adapter_config.json", "PEFT cannot load"),
        ("geoaft_model.safetensors", "geoaft_model.safetensors: truncated"),
    ],
)
def test_a_failed_load_leaves_no_lora_behind(name, message, tmp_path):
    geoaft.save_adapter(with_lora("bert", "after", task_type="SEQ_CLS"), tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    model = tiny.build("bert")
    before = tiny.snapshot(model)
    with pytest.raises(InputError, match=message):
        geoaft.load_adapter(model, tmp_path)
    assert tiny.snapshot(model) == before


def test_peft_does_not_resume_from_an_adapter_with_another_config(tmp_path):
    geoaft.save_adapter(with_lora("bert", "after"), tmp_path)
    with pytest.raises(InputError, match="another config than the attached one"):
        PeftModel.from_pretrained(tiny.attached(tiny.build("bert"), family="l1"), tmp_path)


PROMPT = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 2}
OTHER_METHODS = {
    "prompt": lambda: peft.PromptTuningConfig(**PROMPT),
    "prefix": lambda: peft.PrefixTuningConfig(**PROMPT),
    "projected prefix": lambda: peft.PrefixTuningConfig(**PROMPT, prefix_projection=True),
    "p-tuning": lambda: peft.PromptEncoderConfig(**PROMPT, encoder_hidden_size=8),
    "replication": lambda: peft.LoraConfig(r=2, layer_replication=[(0, 2), (1, 2)]),
}


def with_method(method, order, **options):
    model, config = tiny.build("llama", use_cache=False), OTHER_METHODS[method]()
    if order == "before":
        return tiny.attached(get_peft_model(model, config), **options).eval()
    return get_peft_model(tiny.attached(model, **options), config).eval()


@both_orders
@pytest.mark.parametrize(
    ("method", "options"),
    [(method, {}) for method in OTHER_METHODS]
    + [("replication", {"layers": [-1], "lora_rank": 1})],
)
def test_prompts_and_replicated_layers_train_and_reload(method, options, order, tmp_path):
    model = tiny.disturb(with_method(method, order, **options))
    assert all(p.requires_grad for p in tiny.adapter_parameters(model).values())
    geoaft.save_adapter(model, tmp_path)
    loaded = geoaft.load_adapter(tiny.build("llama", use_cache=False), tmp_path)
    assert_same(logits(loaded), logits(model))
    logits(loaded).sum().backward()
    trains = {".geoaft." in name for name, p in loaded.named_parameters() if p.grad is not None}
    assert trains == {True, False}


def test_layers_that_share_a_geometry_are_replicated_first(tmp_path):
    with pytest.raises(InputError, match="attach after get_peft_model"):
        with_method("replication", "after", share_layers=True)
    model = tiny.disturb(with_method("replication", "before", share_layers=True))
    geoaft.save_adapter(model, tmp_path)
    assert_same(logits(geoaft.load_adapter(tiny.build("llama"), tmp_path)), logits(model))


def test_a_failed_load_undoes_the_replication_of_layers(tmp_path):
    geoaft.save_adapter(with_method("replication", "before"), tmp_path)
    model = tiny.build("llama", seed=1)
    before = tiny.snapshot(model), model.config.to_dict()
    with pytest.raises(InputError, match="weights differ"):
        geoaft.load_adapter(model, tmp_path)
    assert (tiny.snapshot(model), model.config.to_dict()) == before
