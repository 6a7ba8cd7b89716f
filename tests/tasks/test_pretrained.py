"""Cut, cached and packed models must compute what the whole model does, one example at a time."""

import shutil

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers as hf
from sklearn.linear_model import LogisticRegression

import geoaft
from geoaft.errors import InputError
from geoaft.kernels.frozen_product import FrozenLinear, FrozenProduct
from geoaft.kernels.token_loss import token_losses
from geoaft.metrics.jackknife import PREDICTION, TARGET
from geoaft.models.adapter import adapters
from geoaft.protocol.resolve import resolve
from geoaft.report.roles import role_of
from geoaft.run_context import RunContext
from geoaft.tasks import frozen_forward, packing
from geoaft.tasks.linear_probe import regress
from geoaft.tasks.packing import Sequences
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import trainable
from geoaft.training.cell import Fit, Trainer
from geoaft.training.pilot import job_seconds
from tests.models import tiny
from tests.projects import small_study
from tests.tasks.own import (
    ARTICLES,
    DECODERS,
    ENCODERS,
    IMAGES,
    TEXTS,
    fit,
    method,
    pooled,
    task,
    untrained,
)


def opened(problem, chosen):
    return tiny.disturb(problem.model(chosen, 0))


def whole_with_the_same_adapter(auto, folder, model, layers, **options):
    whole = auto.from_pretrained(folder).eval()
    geoaft.attach(whole, geoaft.GeoAFTConfig(layers=list(range(-layers, 0)), **options))
    for theirs, ours in zip(adapters(whole), adapters(model), strict=True):
        theirs.load_state_dict(ours.state_dict())
    return whole


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("name", ENCODERS + DECODERS)
def test_packed_texts_through_the_top_layers_equal_the_whole_model(home, name, layers):
    data = TEXTS | {"text_pair": "other"} if name == "bert" else TEXTS
    texts = task(home, "classification", data=data, model=name, layers=layers)
    problem = texts.problem([Stream("regime", 0)])
    model = opened(problem, method(lora_rank=1))
    whole = whole_with_the_same_adapter(hf.AutoModel, home / name, model, layers, lora_rank=1)
    tokenizer = hf.AutoTokenizer.from_pretrained(home / name)
    states = [
        whole(**tokenizer(*row, truncation=True, max_length=16, return_tensors="pt"))[0][0]
        for row in texts.dataset.inputs.reshape(120, -1)[texts.division.validation].tolist()
    ]
    sequences = problem.validation.feed
    tiny.assert_same(pooled(model, sequences), torch.stack([each.mean(0) for each in states]))
    tiny.assert_same(pooled(model, sequences, "first"), torch.stack([each[0] for each in states]))


@pytest.mark.parametrize("name", tiny.VISION)
def test_images_through_the_top_layer_equal_the_whole_model_and_its_processor(home, name):
    images = task(home, "classification", data=IMAGES, model=name, layers=1, image_size=8)
    problem = images.problem([Stream("regime", 0)])
    model = opened(problem, method())
    whole = whole_with_the_same_adapter(hf.AutoModel, home / name, model, 1)
    processor = hf.ViTImageProcessorPil.from_pretrained(home / name, size=8, resample=3)
    pixels = processor(list(images.dataset.inputs[images.division.validation]), return_tensors="pt")
    expected = whole(**pixels, **({} if name == "dinov2" else {"interpolate_pos_encoding": True}))
    tiny.assert_same(pooled(model, problem.validation.feed), expected[0].mean(1))


@pytest.mark.parametrize("name", DECODERS)
def test_an_articles_loss_is_transformers_own(home, name):
    articles = task(home, "language_model", data=ARTICLES, model=name, layers=1)
    problem = articles.problem([Stream("regime", 0)])
    model = opened(problem, method())
    model.head = articles.blank_head()
    whole = whole_with_the_same_adapter(hf.AutoModelForCausalLM, home / name, model, 1)
    tokenizer = hf.AutoTokenizer.from_pretrained(home / name)
    texts = articles.dataset.texts[articles.division.validation]
    rows = [torch.tensor([tokenizer(text).input_ids]) for text in texts]
    expected = torch.stack([whole(ids, labels=ids).loss for ids in rows])
    with torch.no_grad():
        tiny.assert_same(problem.evaluate(model, problem.validation)["loss"][0].float(), expected)


def test_windows_predict_each_token_of_an_article_once_but_the_first(home):
    articles = task(
        home, "language_model", data=ARTICLES, model="gpt2", max_tokens=4, scored_tokens=9
    )
    windows = articles.examples("validation")
    texts = articles.dataset.texts[articles.division.validation]
    expected = [int(word[1:]) for text in texts for word in text.split()[1:10]]
    assert windows.targets.tolist() == expected
    assert windows.feed.inputs.lengths.max() == 4


def test_our_lora_has_pefts_outputs_and_gradients_from_the_same_weights(home):
    texts = task(home, "classification", data=TEXTS, model="bert", layers=1)
    problem = texts.problem([Stream("regime", 0)])
    model = opened(problem, method("lora", rank=3))
    config = peft.LoraConfig(
        r=3, lora_alpha=3, target_modules=["query", "key"], layers_to_transform=1
    )
    theirs = peft.get_peft_model(hf.AutoModel.from_pretrained(home / "bert"), config).eval()
    pairs = list(zip(trainable(theirs), trainable(model.network), strict=True))
    for their, our in pairs:
        their.data = our.detach()[0].clone()
    rows = texts.dataset.inputs[texts.division.validation].tolist()
    batch = hf.AutoTokenizer.from_pretrained(home / "bert")(rows, padding=True, return_tensors="pt")
    found, expected = pooled(model, problem.validation.feed, "first"), theirs(**batch)[0][:, 0]
    tiny.assert_same(found, expected)
    weights = torch.randn_like(found)
    ((found + expected) * weights).sum().backward()
    for their, our in pairs:
        tiny.assert_same(our.grad[0], their.grad)


METHODS = [
    ("geoaft", {"share_layers": True}),
    ("geoaft", {"family": "hyperbolic", "lora_rank": 1}),
    ("router", {"compiled": True}),
    *((kind, {}) for kind in ("lora", "full_qk", "projected_dot", "fixed_geometry", "pair_mlp")),
    *((kind, {}) for kind in ("containment", "key_norm")),
    ("peft", {"peft_type": "LORA", "use_dora": True, "r": 2, "target_modules": ["query", "value"]}),
    ("peft", {"peft_type": "IA3"}),
    ("peft", {"peft_type": "VERA", "r": 4}),
]


@pytest.mark.parametrize(("kind", "options"), METHODS, ids=str)
def test_every_method_starts_as_base_learns_and_is_counted(home, kind, options):
    texts = task(
        home, "classification", data=TEXTS, model="bert", latent_dim=3, steps=15, head_lr=1e-9
    )
    chosen, problem = method(kind, lr=0.01, **options), texts.problem([Stream("regime", 0)])
    batch = next(problem.batches())
    base = problem.loss(problem.model(method("base"), 0), batch)
    tiny.assert_same(problem.loss(problem.model(chosen, 0), batch), base)
    fits = fit(texts, chosen)
    assert problem.loss(fits.model, batch) < base - 1e-4
    assert not fits.score(problem.validation).diverged.any()
    assert texts.trainable_parameters(chosen) == sum(p.numel() for p in trainable(fits.model))
    tiny.assert_same(fits.model.head.weight, problem.head().weight, 1e-6)


def test_parameters_and_bytes_count_the_adapter_and_head_but_no_frozen_weight(home):
    texts = task(home, "classification", data=TEXTS, model="bert", latent_dim=3)
    head, lora = 3 * 4 + 4, 2 * 2 * 2 * (2 * tiny.WIDTH)  # layers × (Q, K) × rank × (in + out)
    assert texts.trainable_parameters(method("base")) == head
    assert texts.stored_bytes(method("lora", rank=2)) == 4 * (head + lora)
    assert texts.changed(budget=3).trainable_parameters(method("lora", rank=2)) == head + 3 * lora


def test_a_fit_repeats_bit_for_bit_with_a_cold_or_a_warm_cache(home, tmp_path):
    shutil.copytree(home / "bert", tmp_path / "bert")
    shutil.copy(home / "texts.csv", tmp_path)
    results = []
    for seed in range(2):
        torch.manual_seed(seed)
        texts = task(tmp_path, "classification", data=TEXTS, model="bert", steps=5, two_level=True)
        fits = fit(texts, method("peft", peft_type="LORA"))
        results.append(fits.score(fits.problem.validation).metrics)
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert set(results[0]) == {"accuracy", "log_loss", "parent_accuracy", PREDICTION, TARGET}


def test_a_diverged_fit_scores_as_the_unadapted_model(home):
    texts = task(home, "classification", data=TEXTS, model="bert", steps=3)
    fits = fit(texts, method("full_qk", lr=1e30))
    outcome, problem = fits.score(fits.problem.validation), fits.problem
    assert outcome.diverged.all()
    tiny.assert_same(
        outcome.metrics, problem.evaluate(problem.model(method("base"), 0), problem.validation)
    )


def test_lower_precisions_move_the_states_more_and_count_their_real_bytes(home):
    states, sizes = {}, {}
    for precision in ("fp32", "bf16", "int8", "int4"):
        texts = task(home, "classification", data=TEXTS, model="bert", precision=precision)
        problem = texts.problem([Stream("regime", 0)])
        states[precision] = pooled(problem.model(method("base"), 0), problem.validation.feed)
        sizes[precision] = texts.encoder.weight_bytes().item()
    errors = [(each - states["fp32"]).norm() for each in states.values()]
    assert errors[0] < errors[1] < errors[2] < errors[3]
    model = hf.AutoModel.from_pretrained(home / "bert", add_pooling_layer=False)
    matrices = sum(m.weight.numel() for m in model.modules() if isinstance(m, torch.nn.Linear))
    assert sizes["fp32"] == 2 * sizes["bf16"] == 4 * model.num_parameters()
    for precision in ("int8", "int4"):  # a byte for each weight of a matrix, and its scales
        assert sizes["bf16"] - matrices < sizes[precision] < sizes["bf16"]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("classification", {"model": "./nowhere"}, "model: .*nowhere holds no config.json"),
        ("classification", {"model": "vit"}, "model: cannot read text"),
        ("classification", {"model": "t5"}, "only `generation` takes"),
        ("classification", {"layers": 3}, "layers: this model has only 2 layers"),
        ("classification", {"max_tokens": 33}, "max_tokens: this model reads at most 32"),
        ("classification", {"latent_dim": 33}, "latent_dim: texts.csv has only 32"),
        ("classification", {"data": "digits"}, "numeric features.*use `prototype`"),
        ("classification", {"data": ARTICLES}, "holds running text; this task takes labelled"),
        ("classification", {"data": IMAGES, "model": "vit", "image_size": 10}, "patch size, 4"),
        ("classification", {"data": IMAGES, "model": "vit", "two_level": True}, "no parents"),
        ("language_model", {"data": ARTICLES}, "model: is not a decoder"),
        ("prototype", {"model": None}, "model: this data needs a model"),
        ("prototype", {"data": "digits"}, "model: this data already holds numeric features"),
        ("prototype", {"shots": 15}, "shots: class 'c.' has 15 training examples"),
        ("prototype", {"model": "gpt2", "pooling": "first"}, "first token sees no other"),
        ("jepa", {}, "holds texts; this task takes images"),
    ],
)
def test_options_that_do_not_suit_the_data_or_the_model_are_refused(home, kind, options, message):
    with pytest.raises(InputError, match=message):
        task(home, kind, **{"data": TEXTS, "model": "bert"} | options).facts()


def test_a_changed_model_folder_is_refused_by_name(home, tmp_path):
    shutil.copy(home / "texts.csv", tmp_path)
    shutil.copytree(home / "bert", tmp_path / "mine")
    regimes = {
        "texts": {"task": "classification", "data": TEXTS, "model": "mine", "max_tokens": 16}
    }
    here = RunContext(tmp_path, tmp_path / "cache")
    cell = resolve(small_study(regimes=regimes, gates={}), here).cell("texts", "lora")
    tiny.build("bert", seed=1).save_pretrained(tmp_path / "mine")
    with pytest.raises(InputError, match=r"has changed since it was frozen \('mine'\)"):
        Trainer(cell, here)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"peft_type": "PREFIX_TUNING"}, "num_virtual_tokens: give the prompt's length"),
        ({"peft_type": "LORRA"}, "did you mean 'lora'"),
        ({"peft_type": "LORA", "use_dorra": True}, "did you mean 'use_dora'"),
        ({"peft_type": "LORA", "target_modules": ["none"]}, "no adapted module 'none'"),
        ({"peft_type": "LORA", "r": 0}, "PEFT refuses"),
    ],
)
def test_a_wrong_peft_option_is_refused(home, options, message):
    with pytest.raises(InputError, match=message):
        task(home, "classification", data=TEXTS, model="bert").trainable_parameters(
            method("peft", **options)
        )


@pytest.mark.parametrize("seed", range(5))
def test_packing_keeps_every_token_once_and_hides_other_sequences(seed):
    lengths = torch.randint(1, 30, (40,), generator=torch.Generator().manual_seed(seed))
    sequences = Sequences(torch.randn(int(lengths.sum()), 3), lengths)
    chosen = torch.randint(40, (25,))
    packed, parts = sequences.pack(chosen), sequences.states.split(lengths.tolist())
    means = torch.stack([parts[n].mean(0) for n in chosen])
    tiny.assert_same(packed.pool(packed.states, "mean"), means)
    assert packed.mask(False).sum() == lengths[chosen].square().sum()
    assert (packed.owners >= 0).float().mean() > 0.8


def test_frozen_products_have_torchs_values_and_gradients():
    x, weight, bias = (
        torch.randn(40, 9, requires_grad=True),
        torch.randn(70_000, 9),
        torch.randn(70_000),
    )
    targets, scales = torch.randint(70_000, (40,)), torch.randn(40)
    linear, entropy = torch.nn.functional.linear, torch.nn.functional.cross_entropy
    for ours, theirs in (
        (FrozenLinear(weight, bias)(x)[:, 7], linear(x, weight, bias)[:, 7]),
        (
            token_losses(x, FrozenProduct(weight), targets),
            entropy(linear(x, weight), targets, reduction="none"),
        ),
    ):
        tiny.assert_same(ours, theirs)
        tiny.assert_same(*(torch.autograd.grad(each, x, scales) for each in (ours, theirs)))


def test_the_linear_probe_is_scikit_learns_logistic_regression():
    labels = torch.arange(200) % 3
    features = torch.randn(200, 5).double() + labels.unsqueeze(1)
    expected = LogisticRegression(alpha=200 * 0.01, tol=1e-10).fit(features, labels)
    tiny.assert_same(regress((features, labels), 3, 0.01)[0], torch.tensor(expected.coef_), 1e-3)


def test_a_group_counts_as_one_example_with_the_mean_of_its_rows(home, tmp_path):
    table = pd.read_csv(home / "texts.csv").assign(author=lambda rows: rows.index**2 // 400)
    table.to_csv(tmp_path / "texts.csv")
    options = {"data": TEXTS | {"group": "author"}, "model": str(home / "bert"), "max_tokens": 16}
    here = RunContext(tmp_path, tmp_path / "cache")
    regimes = {"texts": {"task": "prototype", "steps": 2} | options}
    trainer = Trainer(
        resolve(small_study(regimes=regimes, gates={}), here).cell("texts", "base"), here
    )
    (stored,) = (item.value for item in trainer.final(0, [0]) if item.metric == "accuracy")
    fits = trainer.untrained([Fit(0, 0)])
    rows = table.iloc[trainer.task.division.test].assign(
        right=fits.score(trainer.task.test_split(fits.problem)).metrics["accuracy"][0].tolist()
    )
    assert sorted(stored) == pytest.approx(sorted(rows.groupby("author")["right"].mean()))
    assert trainer.cell.setting.data.test_examples == rows["author"].nunique() < len(rows)


@pytest.mark.parametrize(
    "regime",
    [
        {"task": "classification", "data": TEXTS, "model": "bert"},
        {"task": "prototype", "data": TEXTS, "model": "bert", "latent_dim": 8},
        {"task": "language_model", "data": ARTICLES, "model": "gpt2"},
    ],
    ids=lambda regime: regime["task"],
)
def test_a_time_estimate_never_opens_the_test_split(home, regime, monkeypatch):
    here = RunContext(home, home / "cache")
    cell = resolve(small_study(regimes={"r": regime | {"max_tokens": 16}}, gates={}), here).cell(
        "r", "lora"
    )
    monkeypatch.setattr(
        type(Trainer(cell, here).task), "test_split", lambda *_: pytest.fail("opened")
    )
    assert 1 < job_seconds(cell, 10, here) < 600


def test_data_that_could_not_run_is_refused_before_freezing(home, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("\n\n".join([*(f"w3 w{n}" for n in range(20)), "w4"]))
    with pytest.raises(InputError, match="the article 'w4' has nothing to predict"):
        task(tmp_path, "language_model", data={"path": "a.txt"}, model=str(home / "gpt2")).facts()
    monkeypatch.setattr(frozen_forward, "MAX_BYTES", 10_000)
    for kind, data in (("classification", TEXTS), ("language_model", ARTICLES)):
        with pytest.raises(InputError, match="use fewer examples"):
            task(home, kind, data=data, model="gpt2").facts()


@pytest.mark.parametrize(("name", "data"), [("MPNet", TEXTS), ("Dinov2WithRegisters", IMAGES)])
def test_frozen_features_may_come_from_a_model_that_cannot_be_adapted(home, tmp_path, name, data):
    shutil.copytree(home / ("bert" if data == TEXTS else "dinov2"), tmp_path, dirs_exist_ok=True)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    sizes |= {"vocab_size": 50} if data == TEXTS else {"patch_size": 4, "image_size": 12}
    getattr(hf, f"{name}Model")(getattr(hf, f"{name}Config")(**sizes)).save_pretrained(tmp_path)
    frozen = task(home, "prototype", data=data, model=str(tmp_path))
    frozen.facts()
    tiny.assert_same(frozen.features("inputs", np.arange(5)).norm(dim=1).float(), torch.ones(5))


def test_bases_default_rates_include_the_one_that_adapters_heads_get(home):
    regime = {"task": "classification", "data": TEXTS, "model": "bert", "max_tokens": 16}
    plan = resolve(small_study(regimes={"r": regime}, gates={}), RunContext(home))
    assert plan.regimes["r"].setting.options["head_lr"] in plan.protocol.methods["base"].grid["lr"]


@pytest.mark.parametrize(("name", "data"), [("bert", TEXTS), ("gpt2", TEXTS), ("vit", IMAGES)])
def test_frozen_states_are_the_same_bits_on_any_number_of_workers(
    home, tmp_path, monkeypatch, name, data
):
    monkeypatch.setitem(packing._TOKENS_AT_ONCE, "cpu", 32)  # many batches
    placed = task(home, "classification", data=data, model=name, layers=1)
    found = []
    for workers in (1, 3):
        each = placed.within(RunContext(home, tmp_path / str(workers), workers=workers))
        found.append(
            [each.encoder.states("train", 1), each.features("inputs", each.division.train)]
        )
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_pefts_lora_is_a_lora_in_the_report(home):
    regimes = {"r": {"task": "classification", "data": TEXTS, "model": "bert", "max_tokens": 16}}
    methods = {name: {"kind": "peft", "peft_type": name} for name in ("lora", "ia3")}
    study = small_study(regimes=regimes, methods=methods, search={"trials": 1}, map=None, gates={})
    plan = resolve(study, RunContext(home, home / "cache"))
    assert [role_of(plan, name).title for name in methods] == ["LoRA", "Other"]


def test_a_head_starts_at_zero_beside_an_adapter_and_base_keeps_the_probe(home):
    options = {"data": TEXTS, "model": "bert"}
    zero, probe = (task(home, "classification", **options, head_start=s) for s in ("zero", "probe"))
    fitted = untrained(probe, method("lora")).model.head.weight
    assert fitted.any() and torch.equal(untrained(zero, method("base")).model.head.weight, fitted)
    for kind in ("lora", "full"):
        assert not any(each.any() for each in untrained(zero, method(kind)).model.head.parameters())


def test_a_geometry_beside_all_linear_lora_has_the_parameters_of_both_and_trains_them(home):
    texts = task(home, "classification", data=TEXTS, model="bert", steps=4)
    lora = method("peft", peft_type="LORA", target_modules="all-linear", r=2)
    both = method("geoaft_all_linear", dim=4, hold_p=0, lora_rank=2)
    sizes = map(texts.trainable_parameters, (both, method(dim=4), lora, method("base")))
    together, *apart, head = sizes
    assert together == sum(apart) - head
    before, after = (trainable(f(texts, both).model) for f in (untrained, fit))
    assert not any(map(torch.equal, before, after, strict=True))
