"""The whole model beside the cached one, the methods that need it, dropout and autocast."""

import json
import shutil
from types import SimpleNamespace

import psutil
import pytest
import torch
import transformers as hf

from geoaft.errors import InputError
from geoaft.protocol.resolve import resolve
from geoaft.run_context import RunContext
from geoaft.tasks.task import FROZEN_BYTES, trainable
from geoaft.training.cell import Trainer
from geoaft.training.scoring import Scoring
from geoaft.workflow.data_notes import notes
from tests.models import tiny
from tests.projects import small_study
from tests.tasks.own import (
    ARTICLES,
    IMAGES,
    JUDGED,
    PROMPTS,
    TEXTS,
    fit,
    method,
    task,
    untrained,
    validation_scores,
)

pytestmark = pytest.mark.filterwarnings("ignore")

PAIRS = TEXTS | {"text_pair": "other"}
REGIMES = {
    "texts": {"kind": "classification", "data": TEXTS, "model": "bert", "latent_dim": 8},
    "images": {"kind": "classification", "data": IMAGES, "model": "vit", "latent_dim": 8},
    "articles": {"kind": "language_model", "data": ARTICLES, "model": "gpt2"},
    "decoder": {"kind": "generation", "data": PROMPTS, "model": "llama"},
    "encoder-decoder": {"kind": "generation", "data": PROMPTS, "model": "t5"},
}
LORA = {"peft_type": "LORA", "r": 2, "target_modules": "all-linear"}
PROMPT_TYPES = {"PROMPT_TUNING": {}, "P_TUNING": {"encoder_hidden_size": 8}, "PREFIX_TUNING": {}}


def regime(home, name, **options):
    return task(home, **REGIMES[name] | {"steps": 4, "batch_size": 8} | options)


def prompt(kind="PROMPT_TUNING", **options):
    return method("peft", peft_type=kind, **{"num_virtual_tokens": 3} | options)


def moved(fits):
    """The names of the network's parameters that training changes."""
    parameters = dict(fits.model.network.named_parameters(remove_duplicate=False))
    before = {name: p.detach().clone() for name, p in parameters.items()}
    fits.train()
    return {name for name, p in parameters.items() if not torch.equal(p, before[name])}


def assert_cache_decides_nothing(home, name, chosen, **options):
    both = [regime(home, name, cache=cache, **options) for cache in (True, False)]
    assert len({each.trainable_parameters(chosen) for each in both}) == 1
    cached, whole = (f.score(f.problem.validation) for f in (fit(each, chosen) for each in both))
    assert not cached.diverged.any()
    tiny.assert_same(cached.metrics, whole.metrics, 1e-3)
    tiny.assert_same(cached.description, whole.description, 1e-3)
    assert torch.equal(cached.description[FROZEN_BYTES], whole.description[FROZEN_BYTES])


@pytest.mark.parametrize(
    ("kind", "options", "layers"),
    [("geoaft", {}, 1), ("lora", {}, "all"), ("peft", LORA, 1), ("base", {}, "all")],
    ids=["geoaft", "lora", "peft", "base"],
)
@pytest.mark.parametrize("name", ["texts", "images", "articles"])
def test_the_whole_model_gives_the_cached_layers_numbers(home, name, kind, options, layers):
    recipe = {"dropout": kind == "base"}  # which adapts no layer, so none drops out
    assert_cache_decides_nothing(
        home, name, method(kind, **options), layers=layers, training=recipe
    )


@pytest.mark.parametrize(
    "options",
    [
        {"peft_type": "VERA", "r": 4},
        {"peft_type": "LORA", "bias": "all", "modules_to_save": ["key"]},
    ],
    ids=str,
)
def test_peft_reaches_nothing_below_the_adapted_layers_of_a_whole_model(home, options):
    chosen = method("peft", **options)
    assert_cache_decides_nothing(home, "texts", chosen, layers=1, training={"dropout": False})


@pytest.mark.parametrize(("model", "precision"), [("gpt2", "int4"), ("llama", "int8")])
def test_a_whole_model_is_rounded_as_the_cached_layers_are(home, model, precision):
    assert_cache_decides_nothing(home, "articles", method("base"), model=model, precision=precision)


@pytest.mark.parametrize("name", ["texts", "articles", "encoder-decoder"])
def test_dropout_comes_from_the_seed_and_is_off_in_scoring(home, name):
    found = []
    for number, (seed, dropout) in enumerate([(0, True), (0, True), (1, True), (0, False)]):
        torch.manual_seed(number)
        fits = untrained(regime(home, name, training={"dropout": dropout}), method("lora"))
        fits.seed = seed  # the start and the batches stay the same
        found.append(torch.stack(list(fits.stepping())))
        torch.testing.assert_close(validation_scores(fits), validation_scores(fits), rtol=0, atol=0)
    assert [torch.equal(found[0], other) for other in found[1:]] == [True, False, False]


def idle_losses(placed, kind, **options):
    """At a rate of almost zero every method stays the unadapted model, so only masks part them."""
    fits = untrained(placed.changed(head_lr=1e-12), method(kind, lr=1e-12, **options))
    return torch.stack(list(fits.stepping()))


@pytest.mark.parametrize("cache", [True, False])
def test_methods_get_the_same_masks_whatever_their_own_dropout_draws(home, cache):
    texts = regime(home, "texts", cache=cache)
    expected = idle_losses(texts, "lora")
    tiny.assert_same(idle_losses(texts, "full_qk"), expected)
    tiny.assert_same(idle_losses(texts, "peft", **LORA, lora_dropout=0.5), expected)
    tiny.assert_differ(idle_losses(texts, "base"), expected)


def test_a_score_term_gets_the_same_masks_of_hidden_states(home, tmp_path):
    """Its kernel draws the mask of the attention weights in its own way."""
    shutil.copytree(home / "bert", tmp_path, dirs_exist_ok=True)
    tiny.build("bert", attention_probs_dropout_prob=0.0).save_pretrained(tmp_path)
    texts = regime(home, "texts", model=str(tmp_path))
    tiny.assert_same(idle_losses(texts, "geoaft"), idle_losses(texts, "lora"))
    tiny.assert_differ(idle_losses(texts, "geoaft"), idle_losses(texts, "base"))


@pytest.mark.parametrize(("kind", "drops"), [("full", True), ("lora", False)])
def test_the_embeddings_drop_out_only_for_a_method_of_the_whole_model(home, kind, drops):
    fits, seen = untrained(regime(home, "texts", cache=False), method(kind)), []
    fits.model.network.embeddings.register_forward_hook(lambda *call: seen.append(call[2]))
    next(fits.stepping())
    assert bool((seen[0] == 0).any()) == drops


@pytest.mark.parametrize(
    ("name", "kind"),
    [("texts", "geoaft"), ("texts", "full"), ("articles", "lora"), ("decoder", "geoaft")],
)
def test_autocast_follows_float32_roughly_and_keeps_float32_weights(home, name, kind):
    recipes = ({"dropout": False, "autocast": each} for each in (None, "bf16"))
    both = [untrained(regime(home, name, training=each), method(kind)) for each in recipes]
    exact, rough = (torch.stack(list(fits.stepping())) for fits in both)
    assert not torch.equal(exact, rough)
    tiny.assert_same(rough, exact, 0.1)
    assert {p.dtype for p in both[1].parameters} == {torch.float32}
    tiny.assert_same(
        *(validation_scores(f)["log_loss" if name == "texts" else "loss"].mean() for f in both), 0.1
    )


def test_autocast_does_not_reach_the_cached_states(home, tmp_path):
    texts = regime(home, "texts", layers=1, training={"autocast": "bf16"})
    cold = texts.within(RunContext(home, tmp_path))
    fit(cold, method("peft", **LORA))
    assert torch.equal(
        cold.encoder.states("train", 1)["states"], texts.encoder.states("train", 1)["states"]
    )


@pytest.mark.parametrize("name", ["texts", "articles", "decoder", "encoder-decoder"])
def test_full_trains_every_weight_whatever_the_regimes_layers(home, name):
    placed = regime(home, name, layers=1)
    fits = untrained(placed, method("full", lr=0.001))
    names = {name for name, _ in fits.model.network.named_parameters(remove_duplicate=False)}
    idle = names - moved(fits)
    assert all(name.startswith("pooler.") or name.endswith("key.bias") for name in idle)
    assert placed.trainable_parameters(method("full")) == sum(p.numel() for p in fits.parameters)


def test_a_tied_output_stays_tied_and_is_counted_once(home):
    articles = regime(home, "articles")
    network = fit(articles, method("full")).model.network
    assert network.lm_head.weight is network.transformer.wte.weight
    expected = hf.AutoModelForCausalLM.from_pretrained(home / "gpt2").num_parameters()
    assert articles.trainable_parameters(method("full")) == expected + 2 * tiny.WIDTH


def test_bitfit_trains_every_bias_and_nothing_else(home):
    fits = untrained(regime(home, "articles", layers=1), method("bitfit"))
    biases = {name for name, _ in tiny.build("gpt2").named_parameters() if "bias" in name}
    assert moved(fits) == biases
    with pytest.raises(InputError, match="has no biases"):
        regime(home, "decoder").trainable_parameters(method("bitfit"))


@pytest.mark.parametrize("kind", PROMPT_TYPES)
@pytest.mark.parametrize("name", ["texts", "articles", "decoder", "encoder-decoder"])
def test_a_prompt_learns_with_all_its_counted_parameters(home, name, kind):
    placed = regime(home, name, steps=6, head_lr=1e-9, batch_size=200, training={"dropout": False})
    chosen = prompt(kind, lr=0.01, **PROMPT_TYPES[kind])
    fits = untrained(placed, chosen)
    assert placed.trainable_parameters(chosen) == sum(p.numel() for p in fits.parameters)
    batch, own = next(fits.problem.batches()), trainable(fits.model.network)
    before = fits.problem.loss(fits.model, batch)
    if kind != "P_TUNING":  # whose encoder's units may be off
        assert all(grad.any(-1).all() for grad in torch.autograd.grad(before, own))
    assert all(name.startswith("prompt_encoder.") for name in moved(fits))
    assert fits.problem.loss(fits.model, batch) < before
    assert validation_scores(fits)


@pytest.mark.parametrize(
    ("name", "options", "virtual", "message"),
    [
        ("images", {}, 3, "peft_type: PEFT's prompts go before tokens"),
        ("texts", {}, 17, "num_virtual_tokens: .*overrun the model's 32 positions"),
        ("articles", {}, 17, "num_virtual_tokens: .*overrun"),
        ("decoder", {"max_tokens": 30}, 3, "num_virtual_tokens: .*overrun"),
    ],
)
def test_a_prompt_that_peft_cannot_run_is_refused(home, name, options, virtual, message):
    with pytest.raises(InputError, match=message):
        regime(home, name, **options).trainable_parameters(prompt(num_virtual_tokens=virtual))


def test_a_prompt_is_refused_where_it_would_lose_a_pairs_token_types(home, tmp_path):
    assert regime(home, "texts", data=PAIRS).trainable_parameters(prompt())
    shutil.copytree(home / "bert", tmp_path, dirs_exist_ok=True)
    words = {word: n for n, word in enumerate(["[PAD]", "[CLS]", "[UNK]", "[SEP]", "[MASK]"])}
    hf.BertTokenizer(words).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"peft_type: .*drop the token types"):
        regime(home, "texts", data=PAIRS, model=str(tmp_path)).trainable_parameters(prompt())


def test_peft_may_not_adapt_a_whole_models_output_layer(home):
    with pytest.raises(InputError, match="no adapted module 'lm_head'"):
        chosen = method("peft", peft_type="LORA", target_modules=["q_proj", "lm_head"])
        regime(home, "decoder").trainable_parameters(chosen)


@pytest.mark.parametrize("cache", [True, False])
def test_perplexity_is_that_of_transformers_over_all_tokens(home, cache):
    articles = regime(home, "articles", cache=cache)
    fits = untrained(articles, method("base"))
    fits.model.head = articles.blank_head()
    scoring = Scoring(articles, articles.metrics, "loss")
    found = scoring.means(validation_scores(fits), "validation")["perplexity"].item()
    texts = articles.dataset.texts[articles.division.validation].tolist()
    batch = hf.AutoTokenizer.from_pretrained(home / "gpt2")(
        texts, padding=True, return_tensors="pt"
    )
    labels = batch.input_ids.where(batch.attention_mask.bool(), -100)
    loss = hf.AutoModelForCausalLM.from_pretrained(home / "gpt2")(**batch, labels=labels).loss
    assert found == pytest.approx(loss.exp().item(), rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "data", "what"),
    [
        ("classification", TEXTS, "texts"),
        ("classification", PAIRS, "text pairs"),
        ("retrieval", JUDGED, "queries and documents"),
    ],
)
def test_check_says_how_many_texts_are_cut(home, kind, data, what):
    placed = task(home, kind, data=data, model="bert", max_tokens=12)
    rows = [line.split(",")[:2] for line in (home / "texts.csv").read_text().splitlines()[1:]]
    texts = {
        "texts": [row[:1] for row in rows],
        "text pairs": rows,
        "queries and documents": [[text] for row in rows for text in row],
    }[what]
    cut = sum(sum(1 + len(text.split()) for text in each) > 12 for each in texts)
    assert f"`max_tokens: 12` cuts {cut} of the {len(texts)} {what}." in notes(placed)


def test_a_model_too_large_for_memory_is_refused_before_its_weights_are_read(home, tmp_path):
    shutil.copytree(home / "bert", tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"vocab_size": 10**13}))
    for cache in (True, False):
        with pytest.raises(InputError, match="model: its weights would take at least"):
            regime(home, "texts", model=str(tmp_path), cache=cache).encoder.fetch()


def test_a_method_too_large_for_memory_is_refused_before_training(home, monkeypatch):
    texts = {"task": "classification", "data": TEXTS, "model": "bert", "max_tokens": 16}
    study = small_study(regimes={"r": texts | {"batch_size": 2}}, gates={})
    study["methods"]["full"] = {"kind": "full", "grid": {"lr": [0.001, 0.01]}}
    plan = resolve(study, here := RunContext(home, home / "cache"))
    weights = 4 * tiny.build("bert").num_parameters()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=3 * weights))
    Trainer(plan.cell("r", "lora"), here)
    with pytest.raises(InputError, match="model: a training step would take at least"):
        Trainer(plan.cell("r", "full"), here)
