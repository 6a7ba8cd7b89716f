"""A pilot: the search alone, on validation data, and what it says of each gate's power."""

import signal
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from multiprocessing import get_context

import numpy as np

from geoaft.errors import InputError, under
from geoaft.gates.comparison import reach_of
from geoaft.gates.pooling import Noise, Part
from geoaft.gates.power import Power, Prospect
from geoaft.models.integrations.torchao import hide_import_messages
from geoaft.protocol.plan import GateKey, Plan
from geoaft.protocol.schema import Gate
from geoaft.run_context import RunContext
from geoaft.training.pilot import RATE_STEP, Piloted, pilot_cell, tasks_on_data


@dataclass(frozen=True)
class GateForecast:
    estimate: float
    """The mean difference from the comparator that does best."""
    power: Power | None
    """None where one search seed cannot show how seeds vary."""


def pilot_cells(
    plan: Plan, cores: int, context: RunContext
) -> Iterator[tuple[tuple[str, str], Piloted]]:
    """What will be scored is recorded first, so that no score is seen without its record."""
    for _, task in tasks_on_data(plan, replace(context, device="cpu")):
        task.split_data.record_pilot()
    cells = [plan.cell(*pair) for pair in plan.pairs()]
    workers = min(len(cells), max(1, cores // plan.protocol.repeatability.threads))
    # While one process passes a regime through its model, the others of that regime wait for it.
    context = replace(context, workers=workers if context.device == "cpu" else 1)
    with ProcessPoolExecutor(workers, get_context("spawn"), _start_worker) as pool:
        yield from zip(plan.pairs(), pool.map(pilot_cell, cells, repeat(context)), strict=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    hide_import_messages()


def edges(plan: Plan, method: str, cell: Piloted) -> list[str]:
    """The options whose best value is at the grid's edge, and ties with no inner one."""
    keys = plan.edges(method, cell.trial)
    return [key for key in keys if all(key in plan.edges(method, trial) for trial in cell.tied)]


def proposed_grids(
    plan: Plan, piloted: dict[tuple[str, str], Piloted]
) -> Iterator[tuple[str, str, str]]:
    """Each method's best rates over its regimes, and a grid that has them all inside it."""
    for method, grid in plan.methods.items():
        cells = [
            cell for pair, cell in piloted.items() if pair[1] == method and plan.is_searched(*pair)
        ]
        best = sorted({cell.best_rate for cell in cells if cell.best_rate})
        if not best:
            yield from [(method, "none found", "the score may not depend on the rate")] * bool(
                cells
            )
            continue
        rates = sorted({trial["lr"] for trial in grid.trials})
        if rates[0] < best[0] and best[-1] < rates[-1]:
            proposal = "the present one"
        else:
            proposal = f"lr: {rates_around(best[0], best[-1], max(3, len(rates)))}"
            proposal += ", which takes more trials" * (len(rates) < 3)
        yield method, ", ".join(f"{rate:.2g}" for rate in best), proposal


def rates_around(low: float, high: float, count: int) -> list[float]:
    """At even ratios, with at least one rate below `low` and one above `high`."""
    reach = max(RATE_STEP ** ((count - 1) / 2), RATE_STEP * (high / low) ** 0.5)
    centre = (low * high) ** 0.5
    return [float(f"{rate:.2g}") for rate in np.geomspace(centre / reach, centre * reach, count)]


def forecast(plan: Plan, piloted: dict[tuple[str, str], Piloted]) -> dict[GateKey, GateForecast]:
    """Power at the strictest level that Holm could ask of a gate."""
    forecasts, gates = {}, plan.gates()
    for (name, place), gate in gates.items():
        with under("gates", name):
            found = [_test_sets(plan, piloted, place, gate, each) for each in gate.comparators]
        noises = [Noise.of(parts, sizes) for parts, sizes in found]
        power = None
        if len(plan.protocol.seeds.search) > 1 or all(found[0][1]):
            prospect = Prospect(gate, noises, plan.protocol.statistics.alpha / len(gates))
            power = prospect.power(len(plan.protocol.seeds.final))
        forecasts[name, place] = GateForecast(min(noise.mean for noise in noises), power)
    return forecasts


def _test_sets(
    plan: Plan, piloted: dict[tuple[str, str], Piloted], place: str, gate: Gate, comparator: str
) -> tuple[list[Part], list[int | None]]:
    """The differences on validation that stand for each test set, and that set's size."""
    groups: dict[str | None, dict[str, Part]] = {}
    for regime in gate.regimes(place):
        digest = plan.regimes[regime].setting.data.test_digest
        key = (digest or regime) if gate.pooled else None
        groups.setdefault(key, {})[regime] = _advantage(plan, piloted, regime, gate, comparator)
    parts, sizes = [], []
    for group in groups.values():
        (first, ours), *others = group.items()
        for other, theirs in others:
            if theirs.scores.shape != ours.scores.shape:
                raise InputError(
                    f"{first!r} and {other!r} are validated on different examples, "
                    "so a pilot cannot pair them"
                )
            if gate.reference:
                reach = ours.reach and theirs.reach and ours.reach + theirs.reach
                group = {first: replace(ours, scores=ours.scores - theirs.scores, reach=reach)}
        parts.append(Part.averaged([*group.values()]))
        size = plan.regimes[first].setting.data.test_examples or ours.scores.shape[-1]
        sizes.append(size if ours.scores.ndim == 2 else None)
    return parts, sizes


def _advantage(
    plan: Plan, piloted: dict[tuple[str, str], Piloted], regime: str, gate: Gate, comparator: str
) -> Part:
    planned, name = plan.regimes[regime], plan.metric_of(gate, regime)
    ours, theirs = (np.array(piloted[regime, s].scores[name]) for s in (gate.method, comparator))
    scores = planned.metrics[name].sign * (ours - theirs)
    if planned.design == "redrawn":
        scores = scores.reshape(len(scores), -1).mean(1)
    metric = planned.metrics[name]
    return Part(scores, reach_of(metric, ours, theirs), bool(metric.aggregation))
