"""A pilot: the search alone, on validation data, and what it says of each gate's power."""

import signal
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from multiprocessing import get_context

import numpy as np

from geoaft.errors import InputError
from geoaft.gates.comparison import reach_of
from geoaft.gates.power import Power, gate_power
from geoaft.gates.statistics import Scores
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
    for (name, regime), gate in gates.items():
        planned, differences = plan.regimes[regime], _advantages(plan, piloted, regime, gate)
        if gate.reference:
            others = _advantages(plan, piloted, gate.reference, gate)
            if others.shape != differences.shape:
                raise InputError(
                    f"{regime!r} and {gate.reference!r} are validated on different examples, "
                    "so a pilot cannot pair them",
                    "gates",
                    name,
                )
            differences = differences - others
        examples = planned.setting.data.test_examples if planned.design == "crossed" else None
        power = None
        if examples or len(plan.protocol.seeds.search) > 1:
            level = plan.protocol.statistics.alpha / len(gates)
            scores = (
                np.array(piloted[pair].scores[str(gate.metric)]) for pair in gate.pairs(regime)
            )
            reach = reach_of(planned.metrics[str(gate.metric)], *scores)
            reach = reach and reach * len(gate.regimes(regime))
            power = gate_power(
                gate, [*differences], len(plan.protocol.seeds.final), examples, level, reach
            )
        forecasts[name, regime] = GateForecast(min(float(d.mean()) for d in differences), power)
    return forecasts


def _advantages(
    plan: Plan, piloted: dict[tuple[str, str], Piloted], regime: str, gate: Gate
) -> Scores:
    """(comparators, seeds), with examples last in a crossed design."""
    planned, metric = plan.regimes[regime], str(gate.metric)
    sides = [piloted[regime, side].scores[metric] for side in (gate.method, *gate.comparators)]
    scores: Scores = planned.metrics[metric].sign * np.array(sides)
    if planned.design == "redrawn":
        scores = scores.reshape(*scores.shape[:2], -1).mean(2)
    return scores[:1] - scores[1:]
