"""What each method and setting is, in a sentence, from the lock alone."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from geoaft.data.sets.catalogue import CATALOGUE
from geoaft.protocol.lock import Revision
from geoaft.protocol.plan import Plan, Regime
from geoaft.report import numbers, regimes

_FAMILIES = {"lp": "Lp", "l1": "L1", "l2": "L2", "mahalanobis": "Mahalanobis"}
_KINDS = {
    "base": "No adapter. Only the task's own head or temperature trains.",
    "geoaft": "GeoAFT: a trained {family} geometry is added to the score of a query and a key.",
    "geoaft_all_linear": "GeoAFT ({family}), trained beside a LoRA on every linear layer.",
    "lora": "LoRA: low-rank updates, to queries and keys only.",
    "full_qk": "Unrestricted updates, to queries and keys only.",
    "full": "Full fine-tuning: every weight trains.",
    "bitfit": "BitFit: only the biases train.",
    "projected_dot": "A dot product of two trained projections is added to the score: "
    "GeoAFT without its geometry.",
    "key_norm": "One trained penalty on long keys, which can make a dot product Euclidean.",
    "fixed_geometry": "A fixed {family} geometry is added to the score. Only its weight trains.",
    "containment": "A trained quadratic score, which can express any Mahalanobis distance.",
    "pair_mlp": "A small neural network scores each pair of a query and a key.",
    "router": "A trained mixture of fixed scores, such as the dot product, cosine and L1.",
    "predictor": "The usual predictor of latents, trained with a fixed distance.",
    "external": "Trained by the study's own code.",
}
_FIXED_SCORES = {
    "dot": "the dot product",
    "cosine": "cosine similarity",
    "euclidean": "Euclidean distance",
    "lda": "shrinkage LDA, which is Euclidean distance after whitening within classes",
    "key_prior": "Euclidean distance, plus the log of how often a key is the answer in training",
}
_TASKS = {
    "synthetic": "Recover a known attention pattern from generated queries and keys",
    "prototype": "Classify frozen embeddings by comparing them with class means",
    "retrieval": "Rank documents for a query, by frozen embeddings",
    "hierarchy": "Find a word's place in a taxonomy, by frozen embeddings",
    "classification": "Fine-tune a classifier",
    "regression": "Predict a number",
    "language_model": "Fine-tune a model to predict the next token",
    "generation": "Fine-tune a model to answer prompts",
    "jepa": "Predict the latents of an image's hidden half",
    "external": "Scores come from the study's own command",
    "imported": "Scores were computed elsewhere, and imported",
}
_SAID_ELSEWHERE = {"task", "kind", "grid", "sweep", "model", "methods", "metric", "margin"}


class Definition(NamedTuple):
    name: str
    meaning: str
    options: str
    varied: str
    """A method's grid, or a setting's sweep."""


def meaning(plan: Plan, method: str) -> str:
    grid = plan.methods[method]
    options = grid.trials[0]
    if grid.kind == "peft":
        return _of_peft(options)
    if grid.kind == "fixed_score":
        return f"Nothing trains: keys are ranked by {_FIXED_SCORES[options['score']]}."
    if grid.kind == "predictor" and not options.get("trains", True):
        return "The predictor and the encoder stay at their random start."
    names = (str(trial.get("family", "lp")) for trial in grid.trials)
    families = numbers.listing(_FAMILIES.get(name, name) for name in names)
    text = _KINDS.get(grid.kind, "A method of the study's own plug-in.").format(family=families)
    if options.get("lora_rank") and grid.kind != "geoaft_all_linear":
        return f"{text} A LoRA on queries and keys trains beside it."
    return text


def _of_peft(options: Mapping[str, Any]) -> str:
    kind, targets = str(options["peft_type"]), options.get("target_modules")
    name = "LoRA: low-rank updates" if kind.upper() == "LORA" else f"The PEFT library's {kind}"
    if targets == "all-linear":
        return f"{name}, to every linear layer."
    if not targets:
        return f"{name}, wherever PEFT puts them by default." if ":" in name else f"{name}."
    return f"{name}, to {targets if isinstance(targets, str) else numbers.listing(targets)}."


def method(plan: Revision, name: str) -> Definition:
    """Its options are those that are written or that are on. The others are off, or zero."""
    grid, written = plan.protocol.methods[name].grid, _written(plan, "methods", name)
    options = plan.methods[name].trials[0]
    fixed = {k: v for k, v in options.items() if k not in grid and (v or k in written)}
    is_searched = any(plan.is_searched(*pair) for pair in plan.pairs() if pair[1] == name)
    return Definition(name, meaning(plan, name), _listed(fixed), _varied(grid) * is_searched)


def settings(plan: Revision) -> Iterator[Definition]:
    """One for each entry of the study's file, with the options written there and the recipe."""
    for stem, entry in plan.protocol.regimes.items():
        regime, written = plan.regimes[plan.named(stem)[0]], _written(plan, "regimes", stem)
        shown = {*written, "steps", "batch_size", "layers", "training"} - entry.sweep.keys()
        options = {k: v for k, v in regime.setting.options.items() if k in shown}
        if options.get("data") in list(CATALOGUE):
            del options["data"]
        varied = _varied(entry.sweep)
        varied += ". One at a time, from the first value of each" * entry.one_at_a_time
        if entry.only_first:
            varied += f". Only the first setting has {numbers.listing(entry.only_first, 100)}"
        yield Definition(stem, _of_setting(regime, entry.sweep), _listed(options), varied)


def _of_setting(regime: Regime, sweep: Mapping[str, Any]) -> str:
    setting, metric = regime.setting, regime.metrics[regime.main_metric]
    parts = [_TASKS.get(setting.task, f"The task {setting.task}, from a plug-in")]
    if (data := setting.options.get("data")) in list(CATALOGUE):
        parts.append(f"on {CATALOGUE[str(data)].title}")
    if (model := regimes.model_of(regime)) and "model" not in sweep:
        parts.append(f"with {model}")
    size = setting.data.test_examples
    test = f" on {numbers.count(size, 'test example')}" if size else ""
    direction = "higher" if metric.higher_is_better else "lower"
    text = f"{', '.join(parts)}. Scored by {regime.main_metric}{test}; {direction} is better."
    if start := setting.options.get("base_score"):
        score = _FIXED_SCORES.get(start, "the fixed score that is best on validation")
        text += f" Every method that trains, and base, starts from {score}."
    return text


def _written(plan: Revision, block: str, name: str) -> Mapping[str, Any]:
    return (plan.source.get(block) or {}).get(name) or {}


def _listed(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{k}: {_plain(v)}" for k, v in options.items() if k not in _SAID_ELSEWHERE)


def _varied(axes: Mapping[str, Any]) -> str:
    return "; ".join(f"{key}: {', '.join(map(_plain, values))}" for key, values in axes.items())


def _plain(value: Any) -> str:
    """As a study's file would have it."""
    if isinstance(value, Mapping):
        given = {k: v for k, v in value.items() if v is not None and k != "piloted"}
        return f"{{{', '.join(f'{key}: {_plain(each)}' for key, each in given.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_plain, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
