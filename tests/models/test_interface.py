"""Finding attention by transformers' interface: towers, arguments, and what is refused."""

import copy
from functools import cache

import pytest
import torch
import transformers as hf
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

import geoaft
from geoaft import GeoAFTConfig
from geoaft.errors import InputError
from geoaft.models.adapter import adapters
from tests.models import sweep, tiny
from tests.models.tiny import assert_differ, assert_same, inputs

_runnable = cache(sweep.runnable)


def small(model_type):
    return copy.deepcopy(_runnable(model_type))


def names(model_type, **options):
    model = geoaft.attach(small(model_type)[0], GeoAFTConfig(**options))
    return [adapter.name for adapter in adapters(model)]


def test_sites_are_named_by_role_and_layer_and_by_tower_if_there_are_several():
    assert names("whisper", layers=[-1]) == ["encoder.1", "decoder.1", "cross.1"]
    assert names("siglip", layers=[0]) == [
        "siglip_text_model.encoder.0",
        "siglip_vision_model.encoder.0",
    ]
    assert names("clip", towers=["clip_text_model"]) == [
        "clip_text_model.decoder.0",
        "clip_text_model.decoder.1",
    ]
    with pytest.raises(InputError, match=r"towers: .*did you mean 'clip_text_model'"):
        names("clip", towers=["clip_text"])


def test_a_model_with_attention_that_bypasses_the_interface_needs_a_choice_of_the_rest():
    config = hf.LongT5Config(vocab_size=9, d_model=8, d_kv=4, d_ff=4, num_layers=1, num_heads=2)
    model = hf.LongT5Model(config)
    with pytest.raises(InputError, match=r"LongT5LocalAttention bypasses.*`attention`"):
        geoaft.attach(model, GeoAFTConfig())
    geoaft.attach(model, GeoAFTConfig(attention=["decoder"]))
    assert [adapter.name for adapter in adapters(model)] == ["decoder.0"]


@pytest.mark.parametrize("options", [{"kind": "lora"}, {"kind": "full_qk"}, {"lora_rank": 1}])
def test_updates_to_an_unknown_layout_are_refused(options):
    with pytest.raises(InputError, match="layout of Q and K in GPTBigCodeAttention is not known"):
        names("gpt_bigcode", **options)


class Unusual(torch.nn.Module):
    """Llama's attention, with no projections."""

    def __init__(self, config, head_dim=tiny.HEAD_DIM, calls=True, **arguments):
        super().__init__()
        self.config, self.head_dim, self.calls, self.arguments = config, head_dim, calls, arguments
        self.is_causal, self.gain = True, torch.nn.Parameter(torch.ones(()))

    def forward(self, hidden_states, attention_mask, **kwargs):
        if not self.calls:
            return hidden_states, None
        x = hidden_states.unflatten(2, (tiny.HEADS, -1)).transpose(1, 2)
        attend = ALL_ATTENTION_FUNCTIONS[self.config._attn_implementation]
        return attend(self, x, x, x, attention_mask, **self.arguments, **kwargs)[0].flatten(2), None


def with_unusual(**settings):
    model = tiny.build("llama")
    model.model.layers[1].self_attn = Unusual(model.config, **settings)
    return geoaft.attach(model, GeoAFTConfig())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temperature": 2.0}, "passes `temperature` to its attention"),
        ({"calls": False}, "without calling transformers' attention interface"),
        ({"head_dim": 16}, "do not have the number and width of heads"),
    ],
)
def test_a_module_that_cannot_be_adapted_is_refused_at_its_first_call(settings, message):
    model = with_unusual(**settings)
    with pytest.raises(InputError, match=f"Unusual is unsupported: .*{message}"):
        model(**inputs(model))


def test_an_unset_argument_or_one_for_the_loss_is_no_reason_to_refuse():
    model = with_unusual(temperature=None)
    found = model(**inputs(model), num_items_in_batch=torch.tensor(3)).logits
    assert torch.equal(found, model(**inputs(model)).logits)


@pytest.mark.parametrize("model_type", ["gemma2", "gpt_oss", "inkling2_text"])
def test_caps_and_sinks_hold_on_some_heads_and_while_the_adapter_is_off(model_type):
    model, batch = small(model_type)
    expected = small(model_type)[0](**batch)[0]
    geoaft.attach(model, GeoAFTConfig(heads=[1, 2]), batch)
    assert_same(model(**batch)[0], expected)
    assert_differ(tiny.disturb(model)(**batch)[0], expected)
    for adapter in adapters(model):
        adapter.enabled = False
    assert torch.equal(model(**batch)[0], expected)


def test_sinks_for_each_query_train_as_they_do_without_an_adapter():
    def gradient(model, batch):
        weight = model.base_model.layers[0].self_attn.sink_proj.weight.requires_grad_()
        return torch.autograd.grad(model(**batch)[0][0, :, 0].sum(), weight)[0]

    model, batch = small("inkling2_text")
    expected = gradient(model, batch)
    assert_same(gradient(geoaft.attach(model, GeoAFTConfig(), batch), batch), expected)


def test_attention_over_earlier_layers_is_left_alone():
    assert names("inkling2_text") == ["decoder.0", "decoder.1"]


def test_a_model_with_two_text_configs_is_saved_and_loaded(tmp_path):
    model, batch = small("musicgen")
    geoaft.save_adapter(tiny.disturb(geoaft.attach(model, GeoAFTConfig())), tmp_path)
    loaded = geoaft.load_adapter(small("musicgen")[0], tmp_path)
    assert torch.equal(loaded(**batch).logits, model(**batch).logits)


def test_calibration_matches_the_capped_scores():
    def scale(cap):
        model, batch = small("gemma2")
        model.model.layers[0].self_attn.attn_logit_softcapping = cap
        model.model.layers[0].self_attn.scaling = 1e4
        return adapters(geoaft.attach(model, GeoAFTConfig(), batch))[0].term.scale

    # Scores so large are all ± the cap.
    torch.testing.assert_close(scale(2.0), 2 * scale(1.0), rtol=0.01, atol=0)


def test_an_open_gate_sees_nothing_outside_a_sliding_window():
    model, batch = small("mistral")
    tiny.disturb(geoaft.attach(model, GeoAFTConfig(family="dynamic", given="neighbourhood"), batch))
    ids = batch["input_ids"]
    reach = 2 * (model.config.sliding_window - 1)  # over two layers
    before, after = (model(x).logits for x in (ids, ids.index_fill(1, torch.tensor([0]), 1)))
    assert_differ(after[:, reach], before[:, reach])
    assert_same(after[:, reach + 1 :], before[:, reach + 1 :])


def modernbert_batch(name):
    texts = ["My card has not arrived.", "How do I change my PIN? " * 30]  # past the local window
    batch = hf.AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    return dict(batch, labels=batch.input_ids.where(batch.attention_mask == 1, -100))


def whisper_batch(name):
    processor = hf.AutoProcessor.from_pretrained(name)
    tone = torch.sin(torch.arange(16000) / 6).numpy()
    batch = processor(tone, sampling_rate=16000, return_tensors="pt")
    return dict(batch, labels=processor.tokenizer(["A tone."], return_tensors="pt").input_ids)


@pytest.mark.real
@pytest.mark.parametrize(
    ("auto", "name", "make_batch"),
    [
        (hf.AutoModelForMaskedLM, "answerdotai/ModernBERT-base", modernbert_batch),
        (hf.AutoModelForSpeechSeq2Seq, "openai/whisper-tiny", whisper_batch),
    ],
    ids=["modernbert", "whisper"],
)
def test_a_pretrained_model_trains_a_step_saves_and_reloads(auto, name, make_batch, tmp_path):
    model, batch = auto.from_pretrained(name), make_batch(name)
    start = model(**batch).loss.item()
    geoaft.attach(model, GeoAFTConfig(lora_rank=1), batch)
    loss = model(**batch).loss
    assert loss.item() == pytest.approx(start, rel=1e-3)
    loss.backward()
    torch.optim.Adam(tiny.adapter_parameters(model).values(), 1e-3).step()
    geoaft.save_adapter(model, tmp_path)
    with torch.no_grad():
        trained = model(**batch)
        loaded = geoaft.load_adapter(auto.from_pretrained(name), tmp_path)(**batch)
    assert trained.loss < 0.999 * start
    assert torch.equal(loaded.logits, trained.logits)
