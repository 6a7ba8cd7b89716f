"""A preregistration → its plan. This asks each task and method, so it loads torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from geoaft import registry
from geoaft.errors import InputError, under, unknown
from geoaft.methods.method import Method
from geoaft.protocol import outside_plan, variants
from geoaft.protocol.cell import Grid, Setting
from geoaft.protocol.extensions import loaded
from geoaft.protocol.feasibility import check_claims
from geoaft.protocol.outside import External, Imported
from geoaft.protocol.plan import Plan, Regime, regime_name
from geoaft.protocol.pooling import pooled_regimes
from geoaft.protocol.schema import (
    BASE,
    MAX_CELLS,
    MethodEntry,
    Plugin,
    Preregistration,
    Protocol,
    RegimeEntry,
)
from geoaft.protocol.variants import Variants
from geoaft.run_context import RunContext
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.tasks.task import Task


def resolve(source: Mapping[str, Any], context: RunContext | None = None) -> Plan:
    """Validate everything, and fill in every default."""
    written, context = Preregistration.parse(source), context or RunContext()
    with _one_thread(), loaded(written.plugins, context.home) as plugins:
        plan = _plan(written, plugins, context)
    check_claims(outside_plan.checked(plan))
    return plan


@contextmanager
def _one_thread() -> Iterator[None]:
    """Counting builds many tiny modules, and waking threads for each costs more than it does."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _plan(written: Preregistration, plugins: dict[str, Plugin], context: RunContext) -> Plan:
    base_rates = _base_rates(written)
    entries = ({BASE: MethodEntry(kind=BASE)} if base_rates else {}) | written.methods
    running = {stem: _running(stem, regime, entries) for stem, regime in written.regimes.items()}
    cells = sum(
        len(running[stem]) * variants.size(r.sweep, r.one_at_a_time)
        for stem, r in written.regimes.items()
    )
    if cells > MAX_CELLS:
        raise InputError(
            f"the plan has {cells:,} cells, and the limit is {MAX_CELLS:,}; split the study",
            "regimes",
        )
    filled = written.model_dump(mode="json", exclude={"run"})
    filled["plugins"] = plugins
    tasks_of = {}
    for stem, regime in sorted(written.regimes.items()):
        with under("regimes", stem):
            tasks_of[stem] = _tasks(regime)
    trials: Variants[Any]
    grids, shapes = {}, {}
    for name, entry in sorted(entries.items()):
        with under("methods", name):
            _check_kind_has_a_task(entry, written)
            if registry.is_outside("method", entry.kind):
                own = (tasks.items for stem, tasks in tasks_of.items() if name in running[stem])
                commands = [task for items in own for task in items if isinstance(task, External)]
                trials = outside_plan.trials_of(name, entry, written.search.trials, commands)
                grids[name] = outside_plan.grid_of(trials.items)
            else:
                trials = _trials(entry, written.search.trials, base_rates)
                grids[name], shapes[name] = _grid(entry.kind, trials.items), _shapes(trials.items)
        filled["methods"][name] = trials.fixed() | {"kind": entry.kind, "grid": trials.axes()}
    regimes: dict[str, Regime] = {}
    for stem, regime in sorted(written.regimes.items()):
        with under("regimes", stem):
            tasks = tasks_of[stem]
            for task, choice in zip(tasks.items, tasks.choices, strict=True):
                name = regime_name(stem, choice, tasks.choices[0] if regime.one_at_a_time else None)
                if name in regimes or (name != stem and name in written.regimes):
                    raise InputError(f"two regimes are named {name!r}; rename one")
                is_first = task is tasks.items[0]
                methods = [m for m in running[stem] if is_first or m not in regime.only_first]
                if isinstance(task, External | Imported):
                    here = {m: grids[m] for m in methods}
                    regimes[name] = outside_plan.regime_of(stem, task, here, written, context.home)
                else:
                    built = {m: shapes[m] for m in methods}
                    regimes[name] = _regime(stem, regime, task.within(context), built)
        filled["regimes"][stem] = tasks.fixed() | {
            "task": regime.task,
            "sweep": tasks.axes(),
            "one_at_a_time": regime.one_at_a_time,
            "only_first": sorted(regime.only_first),
            # A hash does not see which of a user's metrics comes first, so that one is named.
            "metric": regimes[name].main_metric if regimes[name].setting.runner else regime.metric,
            "margin": regime.margin,
            "methods": regime.methods and running[stem],
        }
    for key, gate in filled["gates"].items():
        if isinstance(gate["regime"], list):
            with under("gates", key, "regime"):
                gate["regime"] = pooled_regimes(gate["regime"], regimes)
            main, *others = {regimes[name].main_metric for name in gate["regime"]}
            gate["metric"] = gate["metric"] or (None if others else main)
        for name, planned in regimes.items():
            if gate["metric"] is None and gate["regime"] in (name, planned.setting.stem):
                gate["metric"] = planned.main_metric
    return Plan(protocol=Protocol.parse(filled, from_lock=True), regimes=regimes, methods=grids)


def _running(stem: str, regime: RegimeEntry, entries: Mapping[str, MethodEntry]) -> list[str]:
    """Built-in tasks run built-in methods, and the others those of `kind: external`."""
    is_outside = registry.is_outside("task", regime.task)
    able = [n for n, e in entries.items() if registry.is_outside("method", e.kind) == is_outside]
    for name in (name for name in regime.methods or () if name not in able):
        problem = (
            f"{name!r} has `kind: {entries[name].kind}`, which `task: {regime.task}` cannot run"
        )
        raise InputError(problem, "regimes", stem, "methods")
    running = sorted({*(regime.methods or able), *[BASE] * (not is_outside)})
    for name in (name for name in regime.only_first if name == BASE or name not in running):
        others = [each for each in running if each != BASE]
        problem = "`base` runs everywhere" if name == BASE else unknown("method", name, others)
        raise InputError(problem, "regimes", stem, "only_first")
    return running


def _check_kind_has_a_task(entry: MethodEntry, written: Preregistration) -> None:
    is_outside = registry.is_outside("method", entry.kind)
    if all(registry.is_outside("task", r.task) != is_outside for r in written.regimes.values()):
        raise InputError(
            "it needs a regime with `task: external` or `task: imported`"
            if is_outside
            else "GeoAFT trains nothing in this study; write `kind: external`",
            "kind",
        )


def _base_rates(written: Preregistration) -> tuple[float, ...]:
    """`base`'s default grid, which spans the rates that suit each of the study's tasks."""
    ends: list[float] = []
    for stem, regime in written.regimes.items():
        with under("regimes", stem, "task"):
            if not registry.is_outside("task", regime.task):
                ends += registry.load_for_study("task", regime.task).base_rates
    if not ends:
        return ()
    low, high, trials = min(ends), max(ends), written.search.trials
    rates = np.geomspace(low, high, trials) if trials > 1 else [(low * high) ** 0.5]
    return tuple(float(f"{rate:.4g}") for rate in rates)


def _trials(entry: MethodEntry, trials: int, base_rates: tuple[float, ...]) -> Variants[Method]:
    with under("kind"):
        kind: type[Method] = registry.load_for_study("method", entry.kind)
    fixed, grid = entry.model_extra or {}, dict(entry.grid)
    if entry.kind in (BASE, "fixed_score") and not grid and "lr" not in fixed:
        grid = {"lr": base_rates}
    if (count := variants.size(grid)) != trials:
        kind.parse({key: values[0] for key, values in grid.items()} | fixed)  # a typo comes first
        raise variants.unequal_trials(count, trials)
    return Variants.of(kind, fixed, grid, "grid")


def _tasks(entry: RegimeEntry) -> Variants[Any]:
    with under("task"):
        kind = registry.load_for_study("task", entry.task)
    return Variants.of(kind, entry.model_extra or {}, entry.sweep, "sweep", entry.one_at_a_time)


def _grid(kind: str, trials: list[Method]) -> Grid:
    components = {component for trial in trials for component in trial.components()}
    return Grid(
        kind=kind,
        role=trials[0].role(),
        trials=tuple(trial.model_dump(mode="json") for trial in trials),
        uses=(("method", kind), *sorted(components)),
    )


def _shapes(trials: list[Method]) -> list[Method]:
    """For each trial, the first one that builds the same module, so that it is counted once."""
    first: dict[str, Method] = {}
    return [first.setdefault(trial.beyond_start(), trial) for trial in trials]


def _regime(
    stem: str, entry: RegimeEntry, task: Task, methods: Mapping[str, list[Method]]
) -> Regime:
    kind, piloted = entry.task, 0
    task.check_recipe()
    if isinstance(task, DatasetTask):
        if task.splits.piloted:
            raise InputError(
                "`geoaft pilot` keeps this record; remove the key", "splits", "piloted"
            )
        piloted, task = len(task.split_data.piloted_rows), task.clear_of_pilots()
    facts = task.facts().model_copy(update={"piloted": piloted})
    if entry.metric is not None and entry.metric not in task.metrics:
        raise InputError(unknown(f"{kind} metric", entry.metric, task.metrics), "metric")
    setting = Setting(
        task=kind,
        options=task.model_dump(mode="json") | {"steps": task.total_steps},
        stem=stem,
        data=facts,
        uses=(("task", kind), *task.components()),
    )
    parameters = {}
    for name, shapes in methods.items():
        distinct = {id(shape): shape for shape in shapes}
        with under(f"with method {name}"):
            counts = {key: task.trainable_parameters(shape) for key, shape in distinct.items()}
        parameters[name] = tuple(counts[id(shape)] for shape in shapes)
    return Regime(
        setting=setting,
        design=task.design,
        metrics=dict(task.metrics),
        main_metric=entry.metric or task.main_metric,
        parameters=parameters,
        trains_alone=task.fits_at_once == 1,
    )
