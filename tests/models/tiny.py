"""Tiny random models of every architecture, inputs for them, and ways to compare outputs."""

import copy
from functools import cache

import torch
import transformers as hf
from peft import LoraConfig, get_peft_model

import geoaft

WIDTH, HEADS, HEAD_DIM, LAYERS, VOCABULARY = 32, 4, 8, 2, 50

_COMMON = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "intermediate_size": 48,
    "initializer_range": 0.2,  # at the default, attention is uniform and mistakes in it are hidden
}
_TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
_TEXT = _COMMON | _TOKENS | {"max_position_embeddings": 32}
_IMAGE = _COMMON | {"image_size": 12, "patch_size": 4}
_T5 = {"d_model": WIDTH, "d_kv": HEAD_DIM, "num_heads": HEADS, "num_layers": LAYERS, "d_ff": 48}

_MODELS = {
    "bert": ("BertForSequenceClassification", _TEXT),
    "roberta": ("RobertaForSequenceClassification", _TEXT),
    "distilbert": ("DistilBertForSequenceClassification", _TEXT | {"hidden_dim": 48}),
    "gpt2": ("GPT2LMHeadModel", _TEXT),
    "gpt_neox": ("GPTNeoXForCausalLM", _TEXT),
    "llama": ("LlamaForCausalLM", _TEXT | {"num_key_value_heads": 2}),
    "vit": ("ViTForImageClassification", _IMAGE),
    "dinov2": ("Dinov2Model", _IMAGE),
    "ijepa": ("IJepaModel", _IMAGE),
    "t5": ("T5ForConditionalGeneration", _T5 | _TOKENS | {"decoder_start_token_id": 0}),
}
ALL = list(_MODELS)
VISION = ["vit", "dinov2", "ijepa"]
TEXT = [name for name in ALL if name not in VISION]
GENERATIVE = ["gpt2", "gpt_neox", "llama", "t5"]


def build(name, seed=0, **changes):
    """A fresh model in eval mode. Equal arguments give equal weights."""
    return copy.deepcopy(_build(name, seed, **changes))


@cache
def _build(name, seed, **changes):
    class_name, settings = _MODELS[name]
    model_class = getattr(hf, class_name)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return model_class(model_class.config_class(**settings | changes)).eval()


def inputs(model, padding="right"):
    """Three examples. Text has 7, 5 and 3 real tokens, or 7 each if `padding` is None."""
    generator = torch.Generator().manual_seed(1)
    if model.main_input_name == "pixel_values":
        side = 3 * model.config.patch_size
        return {"pixel_values": torch.randn(3, 3, side, side, generator=generator)}
    real = torch.arange(7) < torch.tensor([[7], [5], [3]] if padding else [[7]] * 3)
    real = real.flip(1) if padding == "left" else real
    batch = {
        "input_ids": torch.randint(3, VOCABULARY, (3, 7), generator=generator),
        "attention_mask": real.long(),
    }
    if model.config.is_encoder_decoder:
        batch["decoder_input_ids"] = torch.randint(3, VOCABULARY, (3, 4), generator=generator)
    return batch


def tokens(model, batch):
    """The last layer's (batch, tokens, width) states, with zeros at padding."""
    result = model(**batch, output_hidden_states=True)
    if model.config.is_encoder_decoder:
        return result.decoder_hidden_states[-1]
    states = result.hidden_states[-1]
    mask = batch.get("attention_mask")
    return states if mask is None or mask.dim() != 2 else states * mask.unsqueeze(-1)


def loss(model, batch):
    """Random weights, since normalised states have a constant sum and norm."""
    states = tokens(model, batch).float()
    return (states * torch.randn(states.shape, generator=torch.Generator().manual_seed(2))).sum()


def adapter_parameters(model):
    found = {name: p for name, p in model.named_parameters() if ".geoaft." in name}
    assert found
    return found


def disturb(model, size=0.2):
    """Stand in for training: move everything that is trainable, which opens the gates."""
    generator = torch.Generator().manual_seed(3)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += size * torch.randn(parameter.shape, generator=generator)
    return model


def attached(model, **options):
    return geoaft.attach(model, geoaft.GeoAFTConfig(**options), calibration=inputs(model))


def trained(model, **options):
    return disturb(attached(model, **options))


def assert_same(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def assert_differ(actual, expected):
    assert (actual - expected).abs().max() > 1e-2


def snapshot(model):
    """All that a failed call must leave as it was."""
    return (
        [
            (name, type(m), m.training, sorted(vars(m)), id(vars(m).get("config")))
            for name, m in model.named_modules()
        ],
        [(len(m._forward_pre_hooks), len(m._forward_hooks)) for m in model.modules()],
        [(name, p.requires_grad, p.tolist()) for name, p in model.named_parameters()],
    )


def lora(name, **settings):
    targets = {"bert": ["query", "value"], "gpt2": ["c_attn"], "vit": ["q_proj", "v_proj"]}
    return LoraConfig(r=2, target_modules=targets[name], fan_in_fan_out=name == "gpt2", **settings)


def with_lora(name, order, adapter_name="default", **settings):
    """GeoAFT, with Q/K updates of its own, and a PEFT LoRA applied "before" or "after" it."""
    torch.manual_seed(0)
    model, config = build(name), lora(name, **settings)
    if order == "before":
        return attached(get_peft_model(model, config, adapter_name), lora_rank=1).eval()
    return get_peft_model(attached(model, lora_rank=1), config, adapter_name).eval()
