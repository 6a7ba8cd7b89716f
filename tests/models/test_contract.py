"""What holds on every architecture, tiny or pretrained."""

import copy
from functools import lru_cache

import pytest
import torch
import transformers as hf

import geoaft
from tests.models import tiny
from tests.models.tiny import assert_differ, assert_same, inputs, tokens

REAL = {
    "minilm": (
        "AutoModel",
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    "distilgpt2": (
        "AutoModelForCausalLM",
        "distilbert/distilgpt2",
        "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    ),
    "smollm2": (
        "AutoModelForCausalLM",
        "HuggingFaceTB/SmolLM2-135M",
        "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
    ),
    "dinov2-small": (
        "AutoModel",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    ),
}


def on(names, real):
    marked = [pytest.param(name, marks=pytest.mark.real) for name in real]
    return pytest.mark.parametrize("name", [*names, *marked])


# These read statistics of each query's keys, which could carry later tokens or padding.
NEIGHBOURLY = {f"{name}-neighbourhood": name for name in ("llama", "t5")}

every_model = on(tiny.ALL, REAL)
text_models = on([*tiny.TEXT, *NEIGHBOURLY], ["minilm", "distilgpt2", "smollm2"])
generative_models = on([*tiny.GENERATIVE, *NEIGHBOURLY], ["distilgpt2", "smollm2"])


def base(name, dtype=torch.float32):
    if name not in REAL:
        return tiny.build(name).to(dtype)
    loader, repository, revision = REAL[name]
    return getattr(hf, loader).from_pretrained(repository, revision=revision, dtype=dtype)


@lru_cache(maxsize=len(tiny.ALL))
def adapted(name):
    """Shared between tests, so they must not change it. It has a term and Q/K updates."""
    if name in NEIGHBOURLY:
        return tiny.trained(base(NEIGHBOURLY[name]), family="dynamic", given="neighbourhood")
    return tiny.disturb(tiny.attached(base(name), lora_rank=2), 0.05 if name in REAL else 0.2)


def tolerance(name):
    """Pretrained models have states in the hundreds, and up to 30 layers of round-off."""
    return 2e-3 if name in REAL else 1e-4


@every_model
def test_outputs_start_as_the_pretrained_ones(name):
    model = base(name)
    batches = [inputs(model, padding) for padding in (None, "left", "right")]
    expected = [tokens(model, batch) for batch in batches]
    tiny.attached(model, lora_rank=2)
    assert_same([tokens(model, batch) for batch in batches], expected, tolerance(name))


@every_model
def test_open_gates_change_the_outputs(name):
    model = base(name)
    expected = tokens(model, inputs(model))
    assert_differ(tokens(tiny.trained(model), inputs(model)), expected)


@generative_models
@pytest.mark.parametrize("padding", [None, "left"])
def test_later_tokens_change_nothing(name, padding):
    model = adapted(name)
    batch = inputs(model, padding)
    before = tokens(model, batch)
    batch.get("decoder_input_ids", batch["input_ids"])[:, -1] = 2
    after = tokens(model, batch)
    assert_same(after[:, :-1], before[:, :-1], tolerance(name))
    assert_differ(after[:, -1], before[:, -1])


@text_models
@pytest.mark.parametrize("padding", ["left", "right"])
def test_a_padded_example_gives_what_it_gives_alone(name, padding):
    model = adapted(name)
    batch = inputs(model, padding)
    real = batch["attention_mask"][2].bool()
    alone = {"input_ids": batch["input_ids"][2:, real]}
    if model.config.is_encoder_decoder:
        alone["decoder_input_ids"] = batch["decoder_input_ids"][2:]
        real = slice(None)
    else:
        batch["position_ids"] = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
        alone["position_ids"] = torch.arange(3)[None]
    assert_same(tokens(model, batch)[2:, real], tokens(model, alone), tolerance(name))


@generative_models
@pytest.mark.parametrize("padding", [None, "left"])
def test_cached_and_uncached_generation_agree(name, padding):
    model = adapted(name)
    batch = inputs(model, padding)
    batch.pop("decoder_input_ids", None)

    def logits(**cache):
        settings = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
        return model.generate(**batch, **settings, **cache, do_sample=False, pad_token_id=0).logits

    expected = logits(use_cache=False)
    assert_same(logits(use_cache=True), expected, tolerance(name))
    assert_same(logits(cache_implementation="static"), expected, tolerance(name))


@every_model
def test_every_adapter_parameter_gets_a_gradient(name):
    model = adapted(name)
    parameters = tiny.adapter_parameters(model)
    gradients = torch.autograd.grad(tiny.loss(model, inputs(model)), list(parameters.values()))
    for key, gradient in zip(parameters, gradients, strict=True):
        assert gradient.isfinite().all() and gradient.any(), key


@every_model
def test_save_then_load_gives_the_same_outputs(name, tmp_path):
    model = adapted(name)
    geoaft.save_adapter(model, tmp_path)
    loaded = geoaft.load_adapter(base(name), tmp_path)
    assert torch.equal(loaded(**inputs(model))[0], model(**inputs(model))[0])


@every_model
def test_an_adapter_loads_onto_its_base_in_half_precision(name, tmp_path):
    geoaft.save_adapter(adapted(name), tmp_path)
    loaded = geoaft.load_adapter(base(name, torch.bfloat16), tmp_path)
    assert_same(tiny.adapter_parameters(loaded), tiny.adapter_parameters(adapted(name)), 0)
    assert tokens(loaded, inputs(loaded)).isfinite().all()


@pytest.mark.parametrize("name", tiny.ALL)
def test_a_deep_copy_computes_the_same_and_trains_apart(name):
    model = adapted(name)
    expected = tokens(model, inputs(model))
    twin = copy.deepcopy(model)
    assert torch.equal(tokens(twin, inputs(model)), expected)
    with torch.no_grad():
        for parameter in tiny.adapter_parameters(twin).values():
            parameter.zero_()
    assert_same(tokens(twin, inputs(model)), tokens(base(name), inputs(model)))
    assert torch.equal(tokens(model, inputs(model)), expected)


@pytest.mark.parametrize("name", tiny.ALL)
def test_attention_weights_start_as_eager_ones_in_every_layer(name):
    eager = tiny.build(name, attn_implementation="eager")
    model = tiny.attached(base(name), layers=[-1], heads=[1, 2])
    actual, expected = (m(**inputs(m), output_attentions=True) for m in (model, eager))
    keys = [key for key in expected if key.endswith("attentions") and expected[key]]
    assert keys
    assert_same([actual[key] for key in keys], [expected[key] for key in keys])


@pytest.mark.parametrize("name", tiny.ALL)
def test_asking_for_attention_weights_changes_no_output(name):
    model = adapted(name)
    batch = inputs(model, "left")
    assert_same(tokens(model, batch | {"output_attentions": True}), tokens(model, batch))


@pytest.mark.parametrize(
    ("name", "reentrant"),
    [*((name, False) for name in tiny.ALL), *((name, True) for name in ("vit", "llama", "t5"))],
)
def test_checkpointing_changes_no_gradient_even_with_dropout(name, reentrant):
    def gradients(model):
        torch.manual_seed(0)
        tiny.loss(model.train(), inputs(model)).backward()
        return [p.grad for p in tiny.adapter_parameters(model).values()]

    plain, checkpointed = (tiny.trained(tiny.build(name), lora_rank=2) for _ in range(2))
    checkpointed.activation_checkpointing_enable({"use_reentrant": reentrant})
    assert_same(gradients(checkpointed), gradients(plain), 1e-3)
