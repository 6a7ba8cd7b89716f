import pytest
import torch

import geoaft
from geoaft.errors import InputError
from tests.models import tiny
from tests.models.tiny import HEAD_DIM, HEADS, assert_same, inputs


def scales(name, batch, **options):
    model = geoaft.attach(tiny.build(name).train(), geoaft.GeoAFTConfig(**options), batch)
    return torch.stack([b for key, b in model.named_buffers() if key.endswith("term.scale")])


@pytest.mark.parametrize("padding", [None, "right"])
def test_the_scale_is_the_ratio_of_centred_deviations_on_causal_real_pairs(padding):
    model = tiny.build("gpt2")
    batch = inputs(model, padding)
    block = model.transformer.h[0]
    states = model(**batch, output_hidden_states=True).hidden_states[0]
    q, k, _ = block.attn.c_attn(block.ln_1(states)).view(3, 7, 3, HEADS, HEAD_DIM).unbind(2)
    base, term = [], []
    for example, token in batch["attention_mask"].nonzero():
        keys = k[example, : token + 1]
        for rows, row in (
            (base, (q[example, token] * keys).sum(-1) / HEAD_DIM**0.5),
            (term, keys.square().sum(-1)),
        ):
            rows.append(row - row.mean(0))
    expected = torch.cat(base).norm(dim=0) / torch.cat(term).norm(dim=0)
    assert_same(scales("gpt2", batch, kind="key_norm")[0], expected)
    assert_same(scales("gpt2", batch, kind="key_norm", heads=[1, 3])[0], expected[[1, 3]])


@pytest.mark.parametrize("name", ["bert", "llama", "t5"])
@pytest.mark.parametrize("padding", ["left", "right"])
def test_padded_tokens_do_not_count(name, padding):
    batch = inputs(tiny.build(name), padding)
    other = batch | {"input_ids": batch["input_ids"].where(batch["attention_mask"] == 1, 2)}
    assert_same(scales(name, other), scales(name, batch))


def test_ignored_labels_mark_the_decoders_padding():
    batch = inputs(tiny.build("t5"))
    labels = batch.pop("decoder_input_ids")
    padded = torch.nn.functional.pad(labels, (0, 3), value=-100)
    assert_same(scales("t5", batch | {"labels": padded}), scales("t5", batch | {"labels": labels}))


def test_modes_and_the_global_random_state_are_left_alone():
    model = tiny.build("bert").train()
    model.bert.embeddings.eval()
    modes = {module: module.training for module in model.modules()}
    state = torch.get_rng_state()
    tiny.attached(model, lora_rank=2)
    assert torch.equal(torch.get_rng_state(), state)
    assert {module: module.training for module in modes} == modes


def test_cross_attention_that_the_batch_skips_is_named():
    with pytest.raises(
        InputError, match=r"calibration: the batch never reached cross\.0, cross\.1"
    ):
        tiny.attached(tiny.build("gpt2", add_cross_attention=True))
