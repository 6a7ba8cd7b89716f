"""Each method computes its formula, in the layers and heads that were chosen."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

import geoaft
from geoaft.registry import REGISTRY
from tests.models import tiny
from tests.models.tiny import HEAD_DIM, HEADS, WIDTH, assert_differ, assert_same, inputs, tokens

STUDY_ONLY = ("bitfit", "fixed_score", "full", "geoaft_all_linear", "peft", "predictor")
OPTIONS = [{"kind": k} for k in REGISTRY["method"] if k not in ("base", "geoaft", *STUDY_ONLY)]
OPTIONS += [{"family": family} for family in REGISTRY["family"]]


@pytest.mark.parametrize("name", ["llama", "t5"])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: next(iter(options.values())))
def test_every_method_starts_unchanged_then_trains_and_reloads(name, options, tmp_path):
    model = tiny.build(name)
    batch = inputs(model, "left")
    start = tokens(model, batch)
    assert_same(tokens(tiny.attached(model, **options), batch), start)
    tiny.loss(tiny.disturb(model), batch).backward()
    assert all(p.grad.isfinite().all() for p in tiny.adapter_parameters(model).values())
    assert_differ(tokens(model, batch), start)
    geoaft.save_adapter(model, tmp_path)
    loaded = geoaft.load_adapter(tiny.build(name), tmp_path)
    assert torch.equal(tokens(loaded, batch), tokens(model, batch))


def test_the_base_method_trains_the_task_head_alone():
    model = tiny.attached(tiny.build("bert"), kind="base")
    trainable = {name for name, p in model.named_parameters() if p.requires_grad}
    assert trainable == {"classifier.weight", "classifier.bias"}


def test_attention_weights_follow_the_lp_formula():
    model = tiny.trained(tiny.build("bert"), dim=4)
    batch = inputs(model)
    result = model(**batch, output_attentions=True, output_hidden_states=True)
    layer = model.bert.encoder.layer[0].attention.self
    term = layer.geoaft.term
    q, k = (
        linear(result.hidden_states[0]).unflatten(-1, (HEADS, HEAD_DIM)).transpose(1, 2)
        for linear in (layer.query, layer.key)
    )
    for h in range(HEADS):
        u, v = q[:, h] @ term.query_projection[h].T, k[:, h] @ term.key_projection[h].T
        distance = torch.cdist(u, v, term.identifiable(q, k)["p"][h].item())
        scores = q[:, h] @ k[:, h].mT / HEAD_DIM**0.5
        scores = scores - term.gate[h].abs() * term.scale[h] * distance
        scores = scores.masked_fill(batch["attention_mask"][:, None] == 0, -torch.inf)
        assert_same(result.attentions[0][:, h], scores.softmax(-1))


def test_lora_equals_pefts_with_the_same_factors():
    ours = tiny.trained(tiny.build("llama"), kind="lora", rank=2)
    config = LoraConfig(r=2, lora_alpha=2, target_modules=["q_proj", "k_proj"])
    theirs = get_peft_model(tiny.build("llama"), config)
    for mine, other in zip(ours.model.layers, theirs.get_base_model().model.layers, strict=True):
        projections = other.self_attn.q_proj, other.self_attn.k_proj
        for added, projection in zip(mine.self_attn.geoaft.updates, projections, strict=True):
            projection.lora_A["default"].weight.data = added.update.down[0].data
            projection.lora_B["default"].weight.data = added.update.up[0].data
    assert_same(tokens(ours, inputs(ours)), tokens(theirs, inputs(ours)))


@pytest.mark.parametrize("heads", [[0, 1, 2, 3], [1, 3]])
@pytest.mark.parametrize("name", ["gpt2", "gpt_neox"])
def test_full_qk_on_a_fused_projection_equals_editing_its_q_and_k_weights(name, heads):
    model, edited = tiny.trained(tiny.build(name), kind="full_qk", heads=heads), tiny.build(name)
    for path, module in model.named_modules():
        if not hasattr(module, "geoaft"):
            continue
        target = edited.get_submodule(path)
        if name == "gpt2":
            qkv = target.c_attn.weight.data.T.view(3, HEADS, HEAD_DIM, WIDTH)
        else:
            qkv = target.query_key_value.weight.data.view(HEADS, 3, HEAD_DIM, WIDTH).transpose(0, 1)
        for part, added in enumerate(module.geoaft.updates):
            qkv[part, heads] += added.update.weight.data.view(-1, HEAD_DIM, WIDTH)
    assert_same(tokens(model, inputs(model)), tokens(edited, inputs(model)))


@pytest.mark.parametrize(
    ("name", "kind", "heads"),
    [("llama", "geoaft", [0, 3]), ("llama", "lora", [2, 3]), ("t5", "key_norm", [-3])],
)
def test_only_the_chosen_layers_and_heads_change(name, kind, heads):
    model = tiny.trained(tiny.build(name), kind=kind, layers=[-1], heads=heads)
    eager = tiny.build(name, attn_implementation="eager")
    batch = inputs(model) | {"output_attentions": True}
    key = "encoder_attentions" if name == "t5" else "attentions"
    change = torch.stack(model(**batch)[key]) - torch.stack(eager(**batch)[key])
    changed = (change.abs().amax((1, 3, 4)) > 1e-4).nonzero().tolist()
    assert changed == [[1, head % HEADS] for head in heads]
    assert_same(tokens(model, inputs(model)), tokens(model, batch))


def test_attention_chooses_among_encoder_decoder_and_cross():
    model = tiny.attached(tiny.build("t5"), attention=["cross"], layers=range(1))
    adapted = [path for path, module in model.named_modules() if hasattr(module, "geoaft")]
    assert adapted == ["decoder.block.0.layer.1.EncDecAttention"]


def test_gpt2_cross_attention_updates_its_own_q_and_k():
    model, edited = (tiny.build("gpt2", add_cross_attention=True) for _ in range(2))
    tiny.trained(model, kind="full_qk", attention=["cross"], layers=[0])
    query, key = (
        u.update.weight.data[0] for u in model.transformer.h[0].crossattention.geoaft.updates
    )
    edited.transformer.h[0].crossattention.q_attn.weight.data += query.T
    edited.transformer.h[0].crossattention.c_attn.weight.data[:, :WIDTH] += key.T
    batch = inputs(model) | {"encoder_hidden_states": torch.randn(3, 5, WIDTH)}
    assert_same(tokens(model, batch), tokens(edited, batch))


def test_layers_without_a_term_give_stock_sdpas_bits():
    model, stock = tiny.trained(tiny.build("llama"), layers=[1]), tiny.build("llama")
    first = (m(**inputs(m), output_hidden_states=True).hidden_states[1] for m in (model, stock))
    assert torch.equal(*first)


@pytest.mark.parametrize("kind", STUDY_ONLY)
def test_a_method_that_only_a_study_can_run_is_refused(kind):
    with pytest.raises(ValueError, match="runs only in a study"):
        tiny.attached(tiny.build("bert"), kind=kind)
