"""A model whose layers were sped up computes what it did before."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

from geoaft.kernels import dispatch
from geoaft.models import fast_layers
from geoaft.models.fast_layers import speed_up
from geoaft.models.sites import find_sites
from tests.models import tiny


@pytest.fixture(autouse=True)
def _kernels_take_small_tensors(monkeypatch):
    monkeypatch.setattr(dispatch, "_FEWEST_VALUES", 1)


def build(name, **changes):
    """With heads as wide as the attention kernel's vectors."""
    return tiny.build(name, **{"d_kv": 16} if name == "t5" else {"hidden_size": 64}, **changes)


def results(model):
    batch = tiny.inputs(model)
    torch.manual_seed(0)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(tiny.loss(model, batch), trained, materialize_grads=True)
    largest = max(gradient.abs().max() for gradient in gradients)
    return tiny.tokens(model, batch), *(gradient / largest for gradient in gradients)


def assert_unchanged(model):
    expected, names = results(model), list(model.state_dict())
    speed_up(model, find_sites(model))
    tiny.assert_same(results(model), expected)
    assert list(model.state_dict()) == names


@pytest.mark.parametrize("name", ["bert", "distilbert", "gpt2", "gpt_neox", "llama", "vit", "t5"])
def test_states_and_gradients_are_unchanged(name):
    assert_unchanged(build(name))


@pytest.mark.parametrize(
    "options", [{}, {"use_rslora": True}, {"use_dora": True}, {"lora_bias": True}, {"bias": "all"}]
)
@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_lora_is_unchanged(name, options):
    config = LoraConfig(
        r=2, lora_alpha=3, target_modules="all-linear", fan_in_fan_out=name == "gpt2", **options
    )
    wrapped = tiny.disturb(get_peft_model(build(name), config).eval())
    assert_unchanged(model := wrapped.get_base_model())
    adapted = tiny.tokens(model, tiny.inputs(model))
    wrapped.merge_adapter()
    tiny.assert_same(tiny.tokens(model, tiny.inputs(model)), adapted, 1e-3)


@pytest.mark.parametrize("adapted", [[], [1]])
def test_layers_without_a_score_term_use_the_attention_kernel(monkeypatch, adapted):
    model, calls, kernel = build("bert"), [], fast_layers.fused_attention
    monkeypatch.setattr(fast_layers, "fused_attention", lambda *x: calls.append(x) or kernel(*x))
    assert_unchanged(tiny.trained(model, layers=adapted) if adapted else model)
    calls.clear()
    model(**tiny.inputs(model))
    assert len(calls) == tiny.LAYERS - len(adapted)


def test_attention_dropout_with_no_mask_stays_causal():
    model = build("gpt2", attn_pdrop=1e-9, resid_pdrop=0.0, embd_pdrop=0.0)
    batch = tiny.inputs(model, padding=None)
    expected = tiny.tokens(model, batch)
    speed_up(model, find_sites(model))
    tiny.assert_same(tiny.tokens(model.train(), batch), expected)


@pytest.mark.parametrize("rate", ["hidden_dropout_prob", "attention_probs_dropout_prob"])
def test_dropout_is_on_in_training_and_follows_torchs_seed(rate):
    rates = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    model = build("bert", **rates | {rate: 0.2})
    speed_up(model, find_sites(model))
    without = results(model)[0]
    tiny.assert_differ(results(model.train())[0], without)
    tiny.assert_same(results(model), results(model), 0)


def test_a_model_under_autocast_still_runs_in_bfloat16():
    model = tiny.disturb(get_peft_model(build("bert"), tiny.lora("bert")).eval()).get_base_model()
    speed_up(model, find_sites(model))
    query, x = model.bert.encoder.layer[0].attention.self.query, torch.randn(2, 3, 64)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(query(x), type(query).forward(query, x), atol=0.1, rtol=0.02)
        assert all(each.isfinite().all() for each in results(model))
