"""What `geoaft check` and `geoaft pilot` print."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
lazy from rich.console import Console
lazy from rich.progress import track

from geoaft.data.piloted import FOLDER
from geoaft.errors import InputError, under
from geoaft.protocol.frozen import open_frozen
from geoaft.protocol.lock import lock_path
from geoaft.protocol.plan import Plan, Regime
from geoaft.report import numbers
from geoaft.run_context import Device, RunContext
from geoaft.runners.imported import files_of
from geoaft.store import layout
from geoaft.training.pilot import job_seconds, tasks_on_data
from geoaft.workflow import data_notes, gpus, resources, terminal
from geoaft.workflow.studies import project_of_file
lazy from geoaft.gates.power import WANTED_POWER
lazy from geoaft.workflow.piloting import (
    as_piloted,
    edges,
    forecast,
    pilot_cells,
    piloted_pairs,
    proposed_grids,
)

_TIMED_CELLS, _TIMING_SECONDS = 12, 20


def show_check(file: Path, plan: Plan, device: Device) -> None:
    protocol, pairs = plan.protocol, plan.pairs()
    notes, plan = list(_outside_notes(plan, file.parent)), plan.settled({})
    print(f"{file} is valid, and {_state(file)}")
    terminal.table(
        ["Regime", "Task", "Design", "Main metric", "Steps "],
        (
            (name, r.setting.task, r.design, r.main_metric, _steps(r))
            for name, r in plan.regimes.items()
        ),
    )
    budgets = {
        m: [n for r in plan.regimes.values() for n in r.parameters.get(m, ())] or [0]
        for m in plan.methods
    }
    terminal.table(
        ["Method", "Kind", "Trials ", "Parameters "],
        (
            (
                name,
                grid.kind,
                len(grid.trials),
                numbers.span(budgets[name]) if grid.uses or any(budgets[name]) else numbers.ABSENT,
            )
            for name, grid in plan.methods.items()
        ),
    )
    _show_claims(plan)
    with _context(file, "cpu") as context:
        _fetch_and_describe(plan, context)
    for note in notes:
        print(note)
    fits = sum(plan.fit_count(*pair) for pair in pairs)
    print(f"{len(pairs):,} cells, {fits:,} fits and {len(plan.gates())} gates.", flush=True)
    if not (pairs := plan.built_in_pairs()):
        return
    jobs = max(1, (os.cpu_count() or 1) // protocol.repeatability.threads)
    if device == "cuda":
        jobs = min(jobs, gpus.count())
    with _context(file, device) as context:
        seconds = list(_time_some_cells(plan, context))
    minutes = fmean(seconds) * len(pairs) / jobs / 60
    timed = f"{len(seconds)} of the {len(pairs)} cells"
    print(f"Roughly {minutes:,.1f} minutes on this machine, from timing {timed}.")
    if any(resources.has_model(regime.setting) for regime in plan.regimes.values()):
        print("That leaves out passing the data through each frozen model, once.")


def _steps(regime: Regime) -> object:
    return numbers.ABSENT if regime.setting.runner else regime.setting.options["steps"]


def _outside_notes(plan: Plan, home: Path) -> Iterator[str]:
    """A check runs no command."""
    for name in plan.outside():
        regime = plan.regimes[name]
        hashed = f"hashes {numbers.listing(regime.setting.data.hashes, 6) or 'no file'}"
        if regime.resources:
            runs = sum(plan.fit_count(name, method) for method in regime.parameters)
            yield f"{name}: runs its command {runs:,} times, which was not timed, and {hashed}."
        elif found := regime.observed:
            examples = found.test_examples
            each = numbers.count(examples, "example") if examples else "one score"
            yield f"{name}: has {each} for {numbers.count(len(found.seeds), 'seed')}, and {hashed}."
        else:
            yield f"{name}: waits for {numbers.listing(files_of(plan, name).absent(home), 6)}."


def _show_claims(plan: Plan) -> None:
    rows: list[tuple[object, ...]] = []
    for (name, regime), gate in plan.gates().items():
        margin = numbers.margin(gate.margin, plan.scale_of(gate, regime))
        against = ", ".join(gate.comparators)
        rows.append((name, gate.kind, regime, gate.method, against, gate.measure, margin))
    if rule := plan.protocol.map:
        regimes = defaultdict(list)
        for name, regime_plan in plan.regimes.items():
            metric = regime_plan.main_metric
            margin = numbers.margin(plan.map_margin(name) or 0, regime_plan.metrics[metric])
            regimes[metric, margin].append(regime_plan.setting.stem)
        for measure, stems in regimes.items():
            sides = (rule.method, ", ".join(rule.comparators))
            rows.append(("(the map)", "", numbers.listing(stems, 4), *sides, *measure))
    if rows:
        terminal.table(["Gate", "Kind", "Regime", "Method", "Against", "Metric", "Margin "], rows)


def _fetch_and_describe(plan: Plan, context: RunContext) -> None:
    """Every regime, so that a run afterwards needs no network."""
    said = set()
    for name, task in tasks_on_data(plan, context):
        stem = plan.regimes[name].setting.stem
        with under("regimes", stem):
            task.encoder.fetch()
        for note in data_notes.notes(task):
            if (stem, note) not in said:
                said.add((stem, note))
                print(f"{name}: {note}")


def _time_some_cells(plan: Plan, context: RunContext) -> Iterator[float]:
    """Cells spread over the methods, in an order that is still fair if time runs out."""
    by_method = sorted(plan.built_in_pairs(), key=lambda pair: pair[::-1])
    count = min(len(by_method), _TIMED_CELLS)
    deadline = perf_counter() + _TIMING_SECONDS
    for n in Random(0).sample(range(count), count):
        pair = by_method[n * len(by_method) // count]
        yield job_seconds(plan.cell(*pair), plan.fit_count(*pair), context)
        if perf_counter() > deadline:
            return


@contextmanager
def _context(file: Path, device: Device) -> Iterator[RunContext]:
    """Features go to the cache of the file's study folder, where its run will find them."""
    with under(file=file), TemporaryDirectory() as temporary:
        project = project_of_file(file)
        cache = Path(temporary) if project is None else project / layout.CACHE
        yield RunContext(home=file.parent, cache=cache, device=device)


def _state(file: Path) -> str:
    if not lock_path(file).exists():
        return "not frozen yet."
    try:
        return f"frozen as {open_frozen(file).current.protocol_hash}."
    except InputError:
        return "edited since it was frozen: it runs only after `geoaft amend`."


def show_pilot(file: Path, plan: Plan, cores: int, device: Device) -> None:
    with _context(file, device) as context:
        cells = pilot_cells(plan, cores, context)
        piloted = dict(
            track(cells, "Searching", len(piloted_pairs(plan)), console=Console(stderr=True))
        )
        plan = as_piloted(plan, piloted)
    rows = []
    for (regime, method), cell in piloted.items():
        planned, searched = plan.regimes[regime], plan.is_searched(regime, method)
        mean = np.mean(cell.scores[planned.main_metric])
        score = numbers.score(mean, planned.metrics[planned.main_metric])
        choice = numbers.choice(plan.choice(method, cell.trial)) * searched
        rows.append(
            (regime, method, score, choice, ", ".join(edges(plan, method, cell)) * searched)
        )
    terminal.table(["Regime", "Method", "Validation ", "Chosen", "At the grid's edge"], rows)
    if proposals := list(proposed_grids(plan, piloted)):
        terminal.table(["Method", "Best rates", "A grid that holds them inside"], proposals)
    forecasts = []
    for (name, regime), found in forecast(plan, piloted).items():
        gate = plan.protocol.gates[name]
        metric = plan.scale_of(gate, regime)
        power, needed = "needs 2 search seeds", numbers.ABSENT
        if found.power:
            power = f"{found.power.at_registered_seeds:.0%}"
            needed = str(found.power.seeds_needed or "out of reach")
        estimates = (
            numbers.score(found.estimate, metric, True),
            numbers.margin(gate.margin, metric),
        )
        forecasts.append((name, regime, gate.kind, *estimates, power, needed))
    if forecasts:
        seeds = plan.protocol.seeds
        headers = [f"Power with {len(seeds.final)} seeds ", f"Seeds for {WANTED_POWER:.0%} "]
        terminal.table(["Gate", "Regime", "Kind", "Difference ", "Margin ", *headers], forecasts)
        print(
            f"Power is rough: it takes {len(seeds.search)} search seeds on validation as the truth."
        )
        if plan.outside():
            print("For a command, it takes the test set to be as large as validation.")
    if (record := file.parent / FOLDER).exists():
        print(f"{record} records the scored examples, to keep them out of test. Commit it.")
