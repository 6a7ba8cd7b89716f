"""Every PEFT option that a study accepts does what PEFT's own does. The rest are refused."""

from typing import get_args, get_type_hints

import peft
import pytest
import torch
import transformers as hf

from geoaft.errors import InputError
from geoaft.methods.peft_method import Peft, config_fields
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import trainable
from geoaft.training.fitting import Fits
from tests.models import tiny
from tests.tasks.own import ARTICLES, IMAGES, TEXTS, fit, method, task

pytestmark = pytest.mark.filterwarnings("ignore")

TARGETS = {"target_modules": ["query", "value"]}
SIZES = {
    "ADAMSS": {"r": 8, "num_subspaces": 2},
    "C3A": {"block_size": 8},
    "FOURIERFT": {"n_frequency": 20},
    "FROD": {"target_modules": ["query"]},
    "IA3": {"feedforward_modules": []},
    "LN_TUNING": {"target_modules": ["LayerNorm"]},
    "OFT": {"oft_block_size": 8},
    "ROAD": {"group_size": 8},
    "UNILORA": {"theta_d_length": 16},
    "VBLORA": {"num_vectors": 8, "vector_length": 8},
    "WAVEFT": {"n_frequency": 20},
}
REFUSED_TYPES = {"ADALORA", "ADAPTION_PROMPT", "POLY", "SHADOW", "TRAINABLE_TOKENS", "XLORA"}
TYPES = {
    kind.value: config
    for kind, config in peft.PEFT_TYPE_TO_CONFIG_MAPPING.items()
    if not issubclass(config, peft.PromptLearningConfig) and kind.value not in REFUSED_TYPES
}
STARTS = ["gaussian", "olora", "pissa", "pissa_niter_4", "orthogonal", "mica", "nora", False]
REFUSED_STARTS = ["eva", "corda", "astra", "lora_ga"]


def small(kind, **options):
    has_rank = "r" in config_fields(kind) and kind not in ("OFT", "SUPERTUNING")
    return TARGETS | ({"r": 4} if has_rank else {}) | SIZES.get(kind, {}) | options


def adapter(kind="LORA", **options):
    return method("peft", peft_type=kind, **small(kind, **options))


def texts(home, **options):
    """Any dropout is the adapter's own."""
    regime = {"data": TEXTS, "model": "bert", "steps": 2}
    regime["training"] = {"dropout": False, "warmup": 0}
    return task(home, "classification", **regime | options)


def outputs(model, problem):
    packed = problem.validation.feed.below(model.layers).pack(torch.arange(6))
    with torch.no_grad():
        return packed.pool(model(packed), "first")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in TYPES),
        *(("LORA", {"init_lora_weights": start}) for start in STARTS),
        ("LORA", {"use_dora": True, "lora_dropout": 0.1}),
        ("LORA", {"bias": "all", "modules_to_save": ["intermediate"]}),
        ("LORA", {"target_parameters": ["key.weight"]}),
        ("LORA", {"layers_to_transform": [1], "rank_pattern": {"query": 2}}),
        ("MISS", {"init_weights": "bat"}),
        ("PSOFT", {"ab_svd_init": "pissa_init"}),
    ],
    ids=str,
)
def test_a_trained_adapter_computes_what_peft_does_on_the_whole_model(home, kind, options):
    regime, chosen = texts(home), adapter(kind, **options)
    fits = fit(regime, chosen)
    assert regime.trainable_parameters(chosen) == sum(p.numel() for p in trainable(fits.model))
    whole = hf.AutoModel.from_pretrained(home / "bert", add_pooling_layer=False)
    torch.manual_seed(Stream("regime", 0).generator("start").initial_seed())
    peft.get_peft_model(whole, TYPES[kind](**small(kind, **options))).eval()
    rows = regime.dataset.inputs[regime.division.validation[:6]].tolist()
    batch = hf.AutoTokenizer.from_pretrained(home / "bert")(rows, padding=True, return_tensors="pt")
    untrained, found = whole(**batch)[0][:, 0], outputs(fits.model, fits.problem)
    for name, parameter in fits.model.network.named_parameters():
        if parameter.requires_grad:
            whole.get_parameter(name).data.copy_(parameter)
    tiny.assert_same(found, whole(**batch)[0][:, 0])
    assert (found - untrained).abs().max() > 1e-4


def test_the_cases_hold_every_start_of_pefts_lora():
    named = get_args(get_args(get_type_hints(peft.LoraConfig)["init_lora_weights"])[1])
    assert {name for name in named if "[" not in name} <= {*STARTS, *REFUSED_STARTS, "loftq"}


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (kind, name)
        for kind in sorted(TYPES.keys() - {"OFT"})  # PEFT never applies OFT's, so it is refused
        for name in config_fields(kind)
        if name.endswith("dropout")
    ],
)
def test_dropout_is_seeded_by_the_fit_and_acts_only_in_training(home, kind, option):
    regime, options = texts(home, layers=1), {"r": 2} if kind == "SUPERTUNING" else {}
    problem, found = regime.problem([Stream("regime", 0)]), []
    for seed, rate in enumerate([0.0, 0.6, 0.6]):
        torch.manual_seed(seed)
        (fits := Fits(problem, [adapter(kind, **options, **{option: rate})], 3, seed=0)).train()
        found.append(outputs(fits.model, problem))
        assert torch.equal(found[-1], outputs(fits.model, problem))
    assert torch.equal(found[1], found[2])
    assert not torch.equal(found[0], found[1])


def test_each_step_draws_new_dropout_and_the_pretrained_layers_draw_none(home):
    problem = texts(home).problem([Stream("regime", 0)])
    batch = next(problem.batches())
    for options, distinct in (({"lora_dropout": 0.5}, 3), ({"modules_to_save": ["output"]}, 1)):
        model = tiny.disturb(problem.model(adapter(**options), 0))
        losses = [problem.loss, problem.training_loss, problem.training_loss]
        assert len({loss(model, batch).item() for loss in losses}) == distinct


def test_a_lock_from_before_dropout_trains_without_it(home):
    locked = Peft.parse({"peft_type": "LORA", **small("LORA", lora_dropout=0.5)}, from_lock=True)
    regime = texts(home)
    assert regime.trainable_parameters(locked) == regime.trainable_parameters(adapter())
    old, plain = (fit(regime, each) for each in (locked, adapter()))
    assert torch.equal(outputs(old.model, old.problem), outputs(plain.model, plain.problem))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int4"])
@pytest.mark.parametrize("start", ["pissa", "olora"])
def test_a_start_that_rewrites_weights_equals_base_and_spares_other_fits(home, start, precision):
    regime = texts(home, precision=precision)
    problem = regime.problem([Stream("regime", 0)])
    base = outputs(problem.model(method("base"), 0), problem)
    chosen = adapter(init_lora_weights=start)
    regime.trainable_parameters(chosen)
    tiny.assert_same(outputs(problem.model(chosen, 0), problem), base)
    fit(regime, chosen)
    assert torch.equal(outputs(problem.model(method("base"), 0), problem), base)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        *(("LORA", {"init_lora_weights": s}, "init_lora_weights: ") for s in REFUSED_STARTS),
        ("LORA", {"init_lora_weights": "pisa"}, "pisa"),
        ("LORA", {"target_modules": ["query", "valeu"]}, "target_modules: .*did you mean 'value'"),
        ("LORA", {"target_modules": ".*(query|valeu)"}, "target_modules: .*did you mean 'value'"),
        ("LORA", {"target_modules": ["query", "position_embeddings"]}, "no adapted module 'pos"),
        ("LORA", {"exclude_modules": ["valeu"]}, "exclude_modules: no adapted module 'valeu'"),
        ("LORA", {"exclude_modules": ["key"]}, "exclude_modules.key: changes nothing"),
        ("LORA", {"modules_to_save": ["classifier"]}, "modules_to_save: no adapted module"),
        ("IA3", {"feedforward_modules": ["valeu"]}, "feedforward_modules: no adapted module"),
        ("LORA", {"rank_pattern": {"query": 2, "valeu": 2}}, "rank_pattern.valeu: changes nothing"),
        ("LORA", {"alpha_pattern": {"key": 2}}, "alpha_pattern.key: changes nothing"),
        ("LORA", {"layers_to_transform": [1, 2]}, "layers_to_transform.2: changes nothing"),
        ("LORA", {"use_dora": "false"}, "use_dora: expected true or false"),
        ("LORA", {"use_qalora": True}, "use_qalora: changes nothing"),
        ("LORA", {"monteclora_config": {}}, "monteclora_config: needs a loss"),
        ("LORA", {"kasa_config": {}}, "kasa_config: needs a loss"),
        ("LORA", {"alora_invocation_tokens": [3]}, "alora_invocation_tokens: needs token ids"),
        ("LORA", {"train_mode": False, "lora_dropout": 0.1}, "lora_dropout: changes nothing"),
        ("LORA", {"init_lora_weights": "loftq"}, "`loftq_config` must be specified"),
        ("LORA", {"lora_dropout": -0.1}, "lora_dropout: expected a probability"),
        ("LORA", {"lora_alpha": 0}, "none of its parameters moves the output"),
        ("OFT", {"module_dropout": 0.1}, "module_dropout: changes nothing"),
        ("TINYLORA", {"init_weights": False}, "not finite from the start"),
        ("ADAMSS", {"use_asa": True}, "use_asa: needs a step"),
        ("ADAMSS", {"mask_interval": 3}, "mask_interval: changes nothing"),
        ("PVERA", {"sample_at_inference": True}, "sample_at_inference: needs random"),
    ],
    ids=str,
)
def test_an_option_that_would_not_take_effect_is_refused_by_name(home, kind, options, message):
    with pytest.raises(InputError, match=message):
        texts(home).trainable_parameters(adapter(kind, **options))


@pytest.mark.parametrize("kind", sorted(REFUSED_TYPES))
def test_a_type_that_a_study_cannot_train_is_refused(kind):
    with pytest.raises(InputError, match=f"peft_type: {kind} needs"):
        method("peft", peft_type=kind)


@pytest.mark.parametrize(
    "options",
    [
        {"layers_to_transform": 0},
        {"target_modules": ["layer.0.attention.self.query"]},
        {"target_modules": r".*\.(0|1)\..*query"},
        {"rank_pattern": {"0.attention.self.query": 2}},
    ],
    ids=str,
)
def test_layer_numbers_are_taken_only_where_they_are_the_whole_models(home, options):
    with pytest.raises(InputError, match=f"{next(iter(options))}: picks layers by number"):
        texts(home, layers=1).trainable_parameters(adapter(**options))
    assert texts(home, layers="all").trainable_parameters(adapter(**options))


@pytest.mark.parametrize(
    ("kind", "regime", "options"),
    [
        ("language_model", {"data": ARTICLES, "model": "gpt2"}, {"fan_in_fan_out": True}),
        ("language_model", {"data": ARTICLES, "model": "llama"}, {"lora_alpha": 4}),
        ("classification", {"data": IMAGES, "model": "vit"}, {"use_rslora": True}),
    ],
    ids=["gpt2", "llama", "vit"],
)
def test_a_usual_lora_is_accepted_on_decoders_and_images(home, kind, regime, options):
    regime = task(home, kind, layers=1, steps=2, **regime)
    chosen = adapter(target_modules="all-linear", lora_dropout=0.001, **options)
    counted = regime.trainable_parameters(chosen)
    assert counted == sum(p.numel() for p in trainable(fit(regime, chosen).model))


def test_peft_does_not_warn_that_gpt2s_layers_are_transposed(home, recwarn):
    whole = task(home, "language_model", data=ARTICLES, model="gpt2", cache=False)
    assert whole.trainable_parameters(adapter(target_modules=["c_attn"]))
    assert not [each for each in recwarn if "fan_in_fan_out" in str(each.message)]
