"""Is a result folder what its lock says it should be? Failed gates are sound; bent ones are not."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from geoaft.gates import trust
from geoaft.gates.decisions import gate_verdict
from geoaft.gates.history import Stored
from geoaft.gates.results import Results
from geoaft.gates.tables import KEYS, STORED_VERDICT
from geoaft.metrics.jackknife import PREDICTION, TARGET, UNIT
from geoaft.protocol.plan import Plan, Regime
from geoaft.protocol.schema import BASE
from geoaft.store import layout
from geoaft.store.metrics import SCHEMA, Selection, rows_sha256
from geoaft.store.record import COMMAND_COSTS, COUNTED_COSTS, DIVERGED, PROBED_COSTS, STEPS

_MOST_PROBLEMS = 5


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    problems: tuple[str, ...] = ()
    detail: str = ""
    doubts: tuple[str, ...] = ()
    """What the check could neither confirm nor fault."""

    @classmethod
    def of(cls, subject: object, check: str, problems: Iterable[str], detail: str = "") -> Finding:
        shown = tuple(islice(problems, _MOST_PROBLEMS + 1))
        if len(shown) > _MOST_PROBLEMS:
            shown = (*shown[:-1], "and more")
        return cls(str(subject), check, shown, detail)


def audit(results: Results) -> list[Finding]:
    """Every check that needs only the folder. Reading it has already checked the lock's chain."""
    checks = [
        each for each in CHECKS.items() if each[1] is not _copies or results.lock.current.outside()
    ]
    return [Finding.of(results.folder, name, check(results)) for name, check in checks]


def _hashes(results: Stored) -> Iterator[str]:
    provenance, current = results.store.provenance, results.lock.current
    if provenance.protocol_hash != current.protocol_hash or provenance.lock_seal != current.seal:
        yield "the store was made under another lock"
    if provenance.rows_sha256 != rows_sha256(results.store.rows):
        yield "the store's rows have changed since they were written"
    for name, regime in current.regimes.items():
        found = provenance.observed.get(name)
        if found and regime.observed not in (None, found):
            yield f"{name}: the store's seeds, examples or files are not those that were frozen"


def _registered(plan: Plan) -> Iterator[tuple[tuple[Any, ...], int]]:
    """(regime, method, phase, search trial, seed, split, metric), with its number of examples."""
    for name, method in plan.pairs():
        regime = plan.regimes[name]
        trials = range(plan.protocol.search.trials if plan.is_searched(name, method) else 0)
        fits = [
            ("search", t, seed, "validation") for t in trials for seed in plan.searching_seeds()
        ]
        fits += [("final", -1, seed, "test") for seed in plan.protocol.seeds.final]
        for *fit, split in fits:
            for metric in regime.metrics:
                yield (
                    (name, method, *fit, split, metric),
                    (split == "test" and regime.examples_of(metric)) or 0,
                )
            if split == "test" and regime.predictions:
                yield (name, method, *fit, split, PREDICTION), regime.predictions
            for metric in (DIVERGED,) if regime.setting.runner else (DIVERGED, STEPS):
                yield (name, method, *fit, "", metric), 0
        for metric in _costs(regime, method):
            yield (name, method, "cost", -1, -1, "", metric), 0
        for metric in (TARGET, UNIT) if method == BASE and regime.predictions else ():
            yield (name, method, "data", -1, -1, "test", metric), regime.predictions


def _costs(regime: Regime, method: str) -> tuple[str, ...]:
    if not regime.setting.runner:
        return (*COUNTED_COSTS, *PROBED_COSTS)
    declared = COUNTED_COSTS[:1] * any(regime.parameters[method])
    return declared + COMMAND_COSTS * (regime.setting.runner == "external")


def _rows(results: Stored) -> Iterator[str]:
    plan, keys = results.lock.current, SCHEMA.names[:-2]
    rows = results.store.rows.fillna({"trial": -1, "seed": -1, "split": "", "example": -1})
    if not np.isfinite(rows["value"].to_numpy(float)).all():
        yield "a value is not a finite number"
    # A cell has counts for each trial that a seed chose. The check of selections sees to those.
    counts_of = rows[rows["metric"].isin(COUNTED_COSTS)].drop_duplicates(keys)
    rows = rows.drop(counts_of.index[counts_of.duplicated(["regime", "method", "metric"])])
    rows["trial"] = rows["trial"].where(rows["phase"] == "search", -1)
    summary = rows.groupby(keys, sort=False, dropna=False)["example"]
    table = summary.agg(["size", "nunique", "min", "max"])
    found = dict(zip(table.index, table.itertuples(index=False, name=None), strict=True))
    for key, examples in _registered(plan):
        wanted = (examples, examples, 0, examples - 1) if examples else (1, 1, -1, -1)
        if (counts := found.pop(key, None)) is None:
            yield f"missing: {_label(key)}"
        elif counts != wanted:
            fault = "duplicated" if counts[0] > counts[1] else "wrong examples"
            yield f"{fault}: {_label(key)}"
    # What is left may only describe final fits: each once, and for every seed or none.
    cells, seeds = set(plan.pairs()), plan.protocol.seeds.final
    described = Counter(
        (regime, method, metric) for regime, method, *_, seed, _, metric in found if seed in seeds
    )
    for key, counts in found.items():
        regime, method, phase, _, seed, split, metric = key
        if (regime, method) not in cells or (phase, split) != ("final", "") or seed not in seeds:
            yield f"not registered: {_label(key)}"
        elif counts != (1, 1, -1, -1) or described[regime, method, metric] != len(seeds):
            yield f"duplicated, or missing for another seed: {_label(key)}"


def _label(key: tuple[Any, ...]) -> str:
    regime, method, phase, trial, seed, _, metric = key
    numbers = [f"{name} {n}" for name, n in (("trial", trial), ("seed", seed)) if n >= 0]
    return ", ".join([f"{method} in {regime}", phase, *numbers, metric])


def _sealed(results: Stored) -> Iterator[str]:
    rows = results.store.rows
    leaks = rows[(rows["split"] == "test") & ~rows["phase"].isin(["final", "data"])]
    for regime, method in leaks[["regime", "method"]].drop_duplicates().to_numpy():
        yield f"{method} in {regime}: the search has scores on test"


def _selections(results: Stored) -> Iterator[str]:
    plan, rows = results.lock.current, results.store.rows
    later = rows[rows["phase"].isin(["final", "cost"])].fillna({"seed": -1})
    used = later.groupby(["regime", "method", "seed"])["trial"].unique().to_dict()
    for regime, method in plan.pairs():
        best, cell = _best_trials(results, regime, method), f"{method} in {regime}"
        for seed, trial in best.items():
            if (trials := list(used.get((regime, method, seed), [trial]))) != [trial]:
                chosen = ", ".join(map(str, trials))
                yield f"{cell}: trial {trial} was best on validation, not {chosen}, for seed {seed}"
        costed, wanted = set(used.get((regime, method, -1), best.values())), set(best.values())
        # A command's costs stand under the one trial that most seeds chose.
        if not (costed <= wanted if plan.regimes[regime].setting.runner else costed == wanted):
            yield f"{cell}: its costs are of the trials {sorted(map(int, costed))}"


def _best_trials(results: Stored, regime: str, method: str) -> dict[int, int]:
    """What each final seed should have used."""
    plan = results.lock.current
    name, is_shared = plan.selects_by(regime), plan.protocol.search.selection == "once"
    searched = results.store.select(regime, method, "search", name)
    scores: dict[int | None, dict[int, list[float]]] = {}
    for trial, seed, _, on_validation, value in zip(*searched, strict=True):
        if on_validation and trial >= 0 and not np.isnan(value):
            by_trial = scores.setdefault(None if is_shared else seed, {})
            by_trial.setdefault(int(trial), []).append(value)
    best = {seed: plan.regimes[regime].metrics[name].best(each) for seed, each in scores.items()}
    return {seed: best.get(None if is_shared else seed, 0) for seed in plan.protocol.seeds.final}


def _aggregates(results: Stored) -> Iterator[str]:
    plan, store = results.lock.current, results.store
    seeds = plan.protocol.seeds.final
    for name, method in plan.pairs():
        rows = plan.regimes[name].predictions
        predictions = store.final(name, method, PREDICTION, seeds, rows)
        if predictions is None or (truth := store.truth(name, rows)) is None:
            continue
        for metric, kind in plan.regimes[name].metrics.items():
            if not kind.aggregation or (stored := store.final(name, method, metric, seeds)) is None:
                continue
            for seed, held, row in zip(seeds, stored, predictions, strict=True):
                right = truth.score(kind.aggregation, row)
                if not math.isclose(right, held, rel_tol=1e-9, abs_tol=1e-9):
                    where = f"{method} in {name}, seed {seed}"
                    yield f"{where}: {metric} is {held}, but recomputes as {right}"


def _budgets(results: Stored) -> Iterator[str]:
    plan, store = results.lock.current, results.store
    for name, method in plan.pairs():
        regime = plan.regimes[name]
        counts = dict(enumerate(regime.parameters[method]))
        if not regime.setting.runner and len(counts) != plan.protocol.search.trials:
            yield f"{method} has {len(counts)} trials, not {plan.protocol.search.trials}"
        for trial, value in _trial_values(store.select(name, method, "cost", COUNTED_COSTS[0])):
            if value != counts.get(trial):
                yield f"{method} in {name}: {value:,.0f} parameters, not {counts.get(trial)}"
        for phase in ("search", "final"):
            for trial, value in _trial_values(store.select(name, method, phase, STEPS)):
                steps = regime.setting.options.get("steps", 0) if counts.get(trial) else 0
                if value != steps:
                    yield f"{method} in {name}: {value:,.0f} steps in the {phase}, not {steps:,}"


def _trial_values(rows: Selection) -> list[tuple[int, float]]:
    return list(dict.fromkeys(zip(rows.trial.tolist(), rows.value.tolist(), strict=True)))


def _copies(results: Results) -> Iterator[str]:
    for regime, method, (one, other) in trust.copies(results):
        if not results.lock.current.methods[method].allows_copies:
            yield f"{method} in {regime}: seeds {one} and {other} are exact copies"


def _earlier(results: Results) -> Iterator[str]:
    for each in results.earlier:
        place = f"{layout.EARLIER}/{each.folder.name}"
        if not results.lock.continues(each.lock):
            yield f"{place} belongs to another lock's history"
        yield from (f"{place}: {problem}" for problem in _hashes(each))


def _verdicts(results: Results) -> Iterator[str]:
    for name, written in results.written.items():
        if written.format == 1:
            yield from _format_1_table(results, name)
            continue
        expected, found = (
            results.derived[name].drop(columns=STORED_VERDICT, errors="ignore"),
            written.rows,
        )
        if len(expected) != len(found):
            yield f"{name} has {len(found)} rows, not {len(expected)}"
            continue
        for column in expected.columns.intersection(found.columns):
            for row, (right, held) in enumerate(zip(expected[column], found[column], strict=True)):
                if not _same(right, held):
                    where = " / ".join(expected.iloc[row][KEYS[name]])
                    yield f"{name}, {where}: {column} is {held}, but recomputes as {right}"


def _format_1_table(results: Results, name: str) -> Iterator[str]:
    """Its tests are gone. Its estimates must still recompute, and its gates follow their own p."""
    rows = results.judged.gates if name == layout.GATES else results.judged.map
    estimates = {tuple(row[key] for key in KEYS[name]): row["estimate"] for row in rows}
    alpha = results.lock.current.protocol.statistics.alpha
    for held in results.written[name].rows.to_dict("records"):
        key = tuple(held[key] for key in KEYS[name])
        right = {"estimate": estimates.get(key)}
        if name == layout.GATES and held["verdict"] not in ("incomplete", "invalid"):
            right["verdict"] = gate_verdict(held["p_adjusted"], held["p_reversed_adjusted"], alpha)
        for column, value in right.items():
            if not _same(value, held[column]):
                where = " / ".join(key)
                yield f"{name}, {where}: {column} is {held[column]}, but recomputes as {value}"


def _same(a: Any, b: Any) -> bool:
    if pd.isna(a) or pd.isna(b):
        return bool(pd.isna(a) and pd.isna(b))
    if isinstance(a, float) and isinstance(b, float):  # libraries differ in their last digits
        return math.isclose(a, b, rel_tol=1e-8, abs_tol=1e-14)
    return bool(a == b)


CHECKS: dict[str, Callable[[Results], Iterator[str]]] = {
    "hashes": _hashes,
    "cells, seeds and examples": _rows,
    "seeds are not copies": _copies,
    "test split sealed": _sealed,
    "selections": _selections,
    "metrics from predictions": _aggregates,
    "trials and budgets": _budgets,
    "earlier results": _earlier,
    "verdicts": _verdicts,
}
