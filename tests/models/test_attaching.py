"""An adapted model as an ordinary transformers model, and what `attach` refuses."""

import pickle
import subprocess
import sys

import pytest
import torch
import transformers as hf

import geoaft
from geoaft import GeoAFTConfig
from geoaft.errors import InputError
from geoaft.models.adapter import adapters
from tests.models import tiny
from tests.models.tiny import adapter_parameters, assert_differ, assert_same, inputs, tokens


def test_importing_geoaft_loads_no_torch():
    code = "import sys, geoaft; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "chosen", "expected"),
    [
        ("distilbert", None, {"pre_classifier", "classifier"}),
        ("gpt2", None, set()),
        ("bert", [], set()),
        ("bert", ["pooler"], {"bert.pooler.dense"}),
    ],
)
def test_only_the_adapter_and_modules_to_save_train(name, chosen, expected):
    model = tiny.attached(tiny.build(name), modules_to_save=chosen)
    trainable = {key for key, p in model.named_parameters() if p.requires_grad}
    assert trainable >= adapter_parameters(model).keys()
    others = trainable - adapter_parameters(model).keys()
    assert {key.rpartition(".")[0] for key in others} == expected


def test_a_seed_or_a_generator_decides_the_start():
    def start(seed):
        model = geoaft.attach(tiny.build("bert"), GeoAFTConfig(), seed=seed)
        return torch.nn.utils.parameters_to_vector(adapter_parameters(model).values())

    assert torch.equal(start(5), start(torch.Generator().manual_seed(5)))
    assert_differ(start(5), start(6))


def test_an_adapter_that_is_not_enabled_gives_the_base_models_bits():
    model, base = tiny.trained(tiny.build("gpt2"), lora_rank=2), tiny.build("gpt2")
    batch = inputs(model)
    trained = tokens(model, batch)
    for enabled, expected in ((False, tokens(base, batch)), (True, trained)):
        for adapter in adapters(model):
            adapter.enabled = enabled
        assert torch.equal(tokens(model, batch), expected)


def test_a_model_that_shares_the_config_is_untouched():
    model = tiny.build("gpt2")
    other = type(model)(model.config).eval()
    expected = tokens(other, inputs(other))
    tiny.trained(model)
    assert other.config._attn_implementation == "sdpa"
    assert torch.equal(tokens(other, inputs(other)), expected)


@pytest.mark.parametrize("name", ["bert", "gpt2", "t5"])
def test_switching_to_eager_attention_keeps_the_adapter(name):
    model = tiny.trained(tiny.build(name), layers=[0])
    expected = tokens(model, inputs(model, "left"))
    model.set_attn_implementation("eager")
    assert_same(tokens(model, inputs(model, "left")), expected)


def test_switching_to_attention_with_other_masks_is_refused():
    model = tiny.attached(tiny.build("vit"))
    model.config._attn_implementation = "flash_attention_2"
    with pytest.raises(InputError, match=r"'flash_attention_2'.*set_attn_implementation"):
        model(**inputs(model))


def test_editing_an_attention_modules_config_is_refused():
    model = tiny.attached(tiny.build("gpt2"))
    model.transformer.h[0].attn.config._attn_implementation = "sdpa"
    with pytest.raises(InputError, match="would bypass the adapter"):
        model(**inputs(model))


def test_a_float_mask_is_added_to_the_scores():
    model = tiny.build("llama")
    mask = torch.randn(3, 1, 7, 7) + torch.full((7, 7), -torch.inf).triu(1)
    batch = inputs(model) | {"attention_mask": mask}
    expected = tokens(model, batch)
    assert_same(tokens(tiny.attached(model), batch), expected)


def test_a_float_mask_that_only_hides_keys_acts_as_a_boolean_one():
    model = tiny.trained(tiny.build("bert"))
    batch = inputs(model)
    additive = (1.0 - batch["attention_mask"][:, None, None]) * torch.finfo().min
    assert_same(model(**batch | {"attention_mask": additive}).logits, model(**batch).logits)


def test_an_eager_model_returns_weights_where_no_request_reaches():
    def cross_weights(model):
        extra = {"encoder_hidden_states": torch.eye(5, tiny.WIDTH).repeat(3, 1, 1)}
        return model(**inputs(model), **extra, output_attentions=True).cross_attentions

    model = tiny.build("gpt2", add_cross_attention=True, attn_implementation="eager")
    expected = cross_weights(model)
    assert len(expected) == tiny.LAYERS
    assert_same(cross_weights(geoaft.attach(model, GeoAFTConfig())), expected)


@pytest.mark.parametrize("options", [{}, {"family": "dot"}, {"heads": [0]}])
def test_attention_dropout_acts_in_training_alone(options):
    model = tiny.trained(tiny.build("llama", attention_dropout=0.5), **options)
    batch = inputs(model)
    assert torch.equal(tokens(model, batch), tokens(model, batch))
    assert_differ(tokens(model.train(), batch), tokens(model, batch))


def test_returned_weights_are_dropped_at_the_models_rate():
    model = tiny.trained(tiny.build("vit", attention_probs_dropout_prob=0.25)).train()
    torch.manual_seed(0)
    weights = torch.stack(model(**inputs(model), output_attentions=True).attentions)
    assert (weights == 0).float().mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5"])
@pytest.mark.parametrize("how", ["autocast", "cast before", "cast after"])
@pytest.mark.parametrize("options", [{}, {"family": "dot", "heads": [0, 1]}], ids=["lp", "dot"])
def test_half_precision_stays_near_float32_and_the_adapter_in_it(name, how, options):
    def make(model):
        return tiny.trained(model, lora_rank=2, **options)

    batch = inputs(tiny.build(name), "left")
    expected = tokens(make(tiny.build(name)), batch)
    model = make(tiny.build(name).bfloat16() if how == "cast before" else tiny.build(name))
    if how == "cast after":
        model.bfloat16()
    with torch.autocast("cpu", torch.bfloat16, enabled=how == "autocast"):
        actual, loss = tokens(model, batch), tiny.loss(model, batch)
    loss.backward()
    assert (actual - expected).norm() < 0.08 * expected.norm()
    for parameter in adapter_parameters(model).values():
        assert parameter.dtype == torch.float32 and parameter.grad.isfinite().all()


def test_an_adapted_model_survives_pickling():
    model = tiny.trained(tiny.build("gpt2"), lora_rank=2)
    restored = pickle.loads(pickle.dumps(model))
    assert torch.equal(restored(**inputs(model)).logits, model(**inputs(model)).logits)


def test_training_with_a_frozen_adapter_warns():
    model = tiny.attached(tiny.build("bert")).requires_grad_(False).train()
    with pytest.warns(UserWarning, match="adapter is frozen"):
        model(**inputs(model))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "lroa"}, "kind: no method 'lroa'; did you mean 'lora'"),
        ({"family": "lpp"}, "family: no family 'lpp'; did you mean 'lp'"),
        ({"layer": [0]}, "did you mean 'layers'"),
        ({"kind": "lora", "dim": 4}, "no lora option 'dim'"),
        ({"p": 9}, "p: .* 8"),
        ({"layers": []}, "layers: .*at least 1"),
        ({"layers": 1}, "layers: expected a list"),
        ({"heads": [True]}, "heads.0: .*integer"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        GeoAFTConfig(**options)


@pytest.mark.parametrize(
    ("options", "calibration", "error", "message"),
    [
        ({"layers": [2]}, None, InputError, "layers: this model has 2 decoder layers"),
        ({"heads": [-5]}, None, InputError, "heads: this model has 4 heads"),
        ({"attention": ["cross"]}, None, InputError, "attention: .* no cross attention"),
        ({"kind": "lora", "heads": [0]}, None, InputError, "heads: .*choose whole groups"),
        ({"modules_to_save": ["lm_haed"]}, None, InputError, "did you mean 'lm_head'"),
        ({}, torch.ones(1, 4), InputError, "calibration: expected the model's keyword arguments"),
        ({}, {"input_ids": torch.tensor([[4]])}, InputError, "two or more real tokens"),
        ({"lora_rank": 1}, {"input_ids": torch.tensor([[999, 4]])}, IndexError, "out of range"),
    ],
)
def test_a_failed_attach_names_the_cause_and_changes_nothing(options, calibration, error, message):
    model = tiny.build("llama").train()
    before = tiny.snapshot(model)
    with pytest.raises(error, match=message):
        geoaft.attach(model, GeoAFTConfig(**options), calibration)
    assert tiny.snapshot(model) == before


def test_unsupported_models_are_named():
    config = hf.MPNetConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1, intermediate_size=4)
    with pytest.raises(InputError, match=r"MPNetModel is unsupported: .* attention interface"):
        geoaft.attach(hf.MPNetModel(config), GeoAFTConfig())
    with pytest.raises(InputError, match=r"expected a transformers model.*got Linear"):
        geoaft.attach(torch.nn.Linear(2, 2), GeoAFTConfig())


def test_a_second_adapter_is_refused():
    with pytest.raises(InputError, match="already has a GeoAFT adapter"):
        tiny.attached(tiny.attached(tiny.build("bert")))
