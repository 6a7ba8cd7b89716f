"""A preregistration → its plan. This asks each task and method, so it loads torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from geoaft import registry
from geoaft.errors import InputError, under, unknown
from geoaft.methods.method import Method
from geoaft.protocol import variants
from geoaft.protocol.cell import Grid, Setting
from geoaft.protocol.extensions import loaded
from geoaft.protocol.feasibility import check_claims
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
    check_claims(plan)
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
    entries = {BASE: MethodEntry(kind=BASE)} | written.methods
    running = {stem: sorted({BASE, *(r.methods or entries)}) for stem, r in written.regimes.items()}
    cells = sum(len(running[stem]) * variants.size(r.sweep) for stem, r in written.regimes.items())
    if cells > MAX_CELLS:
        raise InputError(
            f"the plan has {cells:,} cells, and the limit is {MAX_CELLS:,}; split the study",
            "regimes",
        )
    filled = written.model_dump(mode="json", exclude={"run"})
    filled["plugins"] = plugins
    methods, base_rates = {}, _base_rates(written)
    for name, entry in sorted(entries.items()):
        with under("methods", name):
            methods[name] = trials = _trials(entry, written.search.trials, base_rates)
        filled["methods"][name] = trials.fixed() | {"kind": entry.kind, "grid": trials.axes()}
    shapes = {name: _shapes(trials.items) for name, trials in methods.items()}
    regimes: dict[str, Regime] = {}
    for stem, regime in sorted(written.regimes.items()):
        with under("regimes", stem):
            tasks = _tasks(regime)
            for task, choice in zip(tasks.items, tasks.choices, strict=True):
                name = regime_name(stem, choice)
                if name in regimes or (name != stem and name in written.regimes):
                    raise InputError(f"two regimes are named {name!r}; rename one")
                regimes[name] = _regime(
                    stem,
                    regime,
                    task.within(context),
                    {m: shapes[m] for m in running[stem]},
                )
        filled["regimes"][stem] = tasks.fixed() | {
            "task": regime.task,
            "sweep": tasks.axes(),
            "metric": regime.metric,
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
    grids = {name: _grid(entries[name].kind, trials.items) for name, trials in methods.items()}
    return Plan(protocol=Protocol.parse(filled, from_lock=True), regimes=regimes, methods=grids)


def _base_rates(written: Preregistration) -> tuple[float, ...]:
    """`base`'s default grid, which spans the rates that suit each of the study's tasks."""
    ends: list[float] = []
    for stem, regime in written.regimes.items():
        with under("regimes", stem, "task"):
            ends += registry.load("task", regime.task).base_rates
    low, high, trials = min(ends), max(ends), written.search.trials
    rates = np.geomspace(low, high, trials) if trials > 1 else [(low * high) ** 0.5]
    return tuple(float(f"{rate:.4g}") for rate in rates)


def _trials(entry: MethodEntry, trials: int, base_rates: tuple[float, ...]) -> Variants[Method]:
    with under("kind"):
        kind: type[Method] = registry.load("method", entry.kind)
    fixed, grid = entry.model_extra or {}, dict(entry.grid)
    if entry.kind == BASE and not grid and "lr" not in fixed:
        grid = {"lr": base_rates}
    if (count := variants.size(grid)) != trials:
        kind.parse({key: values[0] for key, values in grid.items()} | fixed)  # a typo comes first
        raise InputError(
            f"has {count} combination{'s' * (count != 1)}, but search.trials is {trials}; "
            f"give every method exactly {trials}",
            "grid",
        )
    return Variants.of(kind, fixed, grid, "grid")


def _tasks(entry: RegimeEntry) -> Variants[Task]:
    with under("task"):
        kind: type[Task] = registry.load("task", entry.task)
    return Variants.of(kind, entry.model_extra or {}, entry.sweep, "sweep")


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
