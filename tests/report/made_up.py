"""Locks and stores with invented scores, so that the report can be tested without training."""

import json
from itertools import product

import numpy as np

from geoaft.gates.results import write_verdicts
from geoaft.hashing import sha256
from geoaft.protocol.lock import read_lock, seal
from geoaft.protocol.plan import Plan, regime_name
from geoaft.store.metrics import Provenance, read_store, tabulate, write_store
from geoaft.store.record import COUNTED_COSTS, PROBED_COSTS, Measurement

METHODS = {
    "base": {"kind": "base"},
    "geometry": {"kind": "geoaft"},
    "lora": {"kind": "lora"},
}
NASTY, LONG = "=cmd|<script>é$_{#%", "W" * 200
_RATES, _STEPS = (0.01, 0.1), 100


def gate(**changes):
    claim = {"kind": "superiority", "regime": "texts", "method": "geometry"}
    return claim | {"comparators": ["lora"], "metric": "accuracy", "margin": 0.01} | changes


def register(path, name, regimes, methods=METHODS, seeds=5, **blocks):
    """Write a lock. A regime may also give its `metrics`, `examples` and data `facts`.

    With `examples: None`, each seed has only one score.
    """
    extras = ("metrics", "examples", "facts")
    protocol = {
        "format": 1,
        "study": name,
        "question": "Does the geometry help?",
        "seeds": {"search": [100], "final": list(range(seeds))},
        "search": {"trials": len(_RATES), "selection": "once"},
        "regimes": {
            stem: {k: v for k, v in entry.items() if k not in extras}
            for stem, entry in regimes.items()
        },
        "methods": {key: entry | {"grid": {"lr": _RATES}} for key, entry in methods.items()},
    }
    grids = {
        key: {"kind": entry["kind"], "trials": [entry | {"lr": lr} for lr in _RATES], "uses": []}
        for key, entry in methods.items()
    }
    planned = {k: v for stem, entry in regimes.items() for k, v in _regimes(stem, entry, methods)}
    plan = Plan.parse({"protocol": protocol | blocks, "regimes": planned, "methods": grids})
    revision = plan.model_dump(mode="json")
    revision |= {"time": "2026-01-01T00:00:00+00:00", "reason": None, "changes": [], "source": {}}
    revision["protocol_hash"] = sha256(revision["protocol"])
    revision["seal"] = seal(revision, None)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": 1, "revisions": [revision]}))


def _regimes(stem, entry, methods):
    sweep, data = entry.get("sweep", {}), entry.get("data")
    metrics, per_example = entry.get("metrics", ["accuracy"]), bool(entry.get("examples", 50))
    for values in product(*sweep.values()):
        choice = dict(zip(sweep, values, strict=True))
        options = entry | {"steps": _STEPS}
        for key, value in choice.items():
            block, _, last = key.rpartition(".")
            options |= {block: {last: value}} if block else {key: value}
        facts = {"test_examples": entry.get("examples", 50), "test_digest": stem}
        setting = {"task": entry["task"], "options": options, "stem": stem}
        setting["uses"] = [("data set", data)] if isinstance(data, str) else []
        regime = {
            "setting": setting | {"data": facts | entry.get("facts", {})},
            "design": "crossed",
            "main_metric": metrics[0],
            "metrics": {
                name: {"per_example": per_example, "higher_is_better": good, "fraction": good}
                for name in metrics
                for good in ["loss" not in name and name != "mse"]
            },
            "parameters": {
                name: [300 * 2 ** (place % 7)] * len(_RATES)
                for place, name in enumerate(methods)
                if name in entry.get("methods", methods)
            },
        }
        yield regime_name(stem, choice), regime


def make(folder, mean, regimes, noise=0.02, described=(), **study):
    """Write a sound result folder, in which a cell's test scores have `mean(regime, method)`."""
    register(folder / "protocol.lock", folder.name, regimes, **study)
    plan, random = read_lock(folder / "protocol.lock").current, np.random.default_rng(0)
    rows = []
    for cell in plan.pairs():
        regime, seeds = plan.regimes[cell[0]], plan.protocol.seeds.final
        fits = [("search", trial, 100) for trial in range(len(_RATES))]
        for fit in fits + [("final", 0, seed) for seed in seeds]:
            rows += [(*cell, *fit, None, "diverged", 0), (*cell, *fit, None, "steps", _STEPS)]
        for metric in regime.metrics:
            rows += [(*cell, *fit, "validation", metric, 0.5) for fit in fits]
            examples = regime.setting.data.test_examples
            errors = random.normal(0, noise, (len(seeds), examples) if examples else len(seeds))
            scores = mean(*cell) + errors - errors.mean()
            for seed in seeds:
                rows.append((*cell, "final", 0, seed, "test", metric, scores[seed].tolist()))
        rows += [(*cell, "final", 0, s, None, name, 3.0) for s, name in product(seeds, described)]
        size = regime.parameters[cell[1]][0]
        costs = (size, 4 * size, *random.uniform(1, 3, 3) * (20, 900, 4e7))
        for name, value in zip((*COUNTED_COSTS, *PROBED_COSTS), costs, strict=True):
            rows.append((*cell, "cost", 0, None, None, name, float(value)))
    hashes = {"protocol_hash": plan.protocol_hash, "lock_seal": plan.seal}
    origin = Provenance(
        study=folder.name, code_version="0", code_digest="", environments=(), **hashes
    )
    write_store(folder / "metrics.parquet", tabulate(Measurement(*row) for row in rows), origin)
    write_verdicts(folder)


def edit(folder, change):
    """Store other rows, and derive the verdicts again."""
    store = read_store(folder / "metrics.parquet")
    write_store(folder / "metrics.parquet", change(store.rows), store.provenance)
    write_verdicts(folder)
