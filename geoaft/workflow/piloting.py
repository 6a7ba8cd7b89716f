"""A pilot: the search alone, on validation data, and what it says of each gate's power."""

import signal
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from multiprocessing import get_context

import numpy as np

from geoaft.data.scores.scored import fractions
from geoaft.errors import InputError, under
from geoaft.gates.comparison import reach_of
from geoaft.gates.pooling import Noise, Part
from geoaft.gates.power import Power, Prospect
from geoaft.measures import Observed
from geoaft.models.integrations.torchao import hide_import_messages
from geoaft.protocol.plan import GateKey, Plan
from geoaft.protocol.schema import Gate
from geoaft.run_context import RunContext
from geoaft.runners.pilot import pilot_cell
from geoaft.training.pilot import RATE_STEP, Piloted, tasks_on_data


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
    pairs = piloted_pairs(plan)
    cells = [plan.cell(*pair) for pair in pairs]
    asked = [regime.resources for regime in plan.regimes.values() if regime.resources]
    threads = max(plan.protocol.repeatability.threads, 1, *(each.threads or 1 for each in asked))
    workers = 1 if any(each.gpus for each in asked) else min(len(cells), max(1, cores // threads))
    # While one process passes a regime through its model, the others of that regime wait for it.
    context = replace(context, workers=workers if context.device == "cpu" else 1)
    with ProcessPoolExecutor(workers, get_context("spawn"), _start_worker) as pool:
        yield from zip(
            pairs, pool.map(pilot_cell, repeat(plan), cells, repeat(context)), strict=True
        )


def piloted_pairs(plan: Plan) -> list[tuple[str, str]]:
    pairs = [pair for pair in plan.pairs() if plan.regimes[pair[0]].setting.runner != "imported"]
    if not pairs:
        raise InputError("imported results have no search to pilot")
    if not plan.protocol.seeds.search:
        raise InputError("a pilot needs at least one seed of its own; list it", "seeds", "search")
    return pairs


def as_piloted(plan: Plan, piloted: dict[tuple[str, str], Piloted]) -> Plan:
    """Until a command has scored test, its validation scores stand for their number and scale."""
    observed = {}
    for name in plan.outside():
        cells = {method: cell for (regime, method), cell in piloted.items() if regime == name}
        fits = [{m: np.array(each) for m, each in cell.scores.items()} for cell in cells.values()]
        if len(shapes := {each.shape[1:] for fit in fits for each in fit.values()}) > 1:
            raise InputError("its methods are validated on different examples", "regimes", name)
        if fits:
            observed[name] = Observed(
                seeds=plan.protocol.seeds.final,
                test_examples=next(iter(shapes.pop()), None),
                test_digest=None,
                fractions=fractions(fits, plan.regimes[name].metrics),
            )
    return plan.settled(observed)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    hide_import_messages()


def edges(plan: Plan, method: str, cell: Piloted) -> list[str]:
    """The options whose best value is at the grid's edge, and ties with no inner one."""
    return plan.edges(method, cell.trial, *cell.tied)


def proposed_grids(
    plan: Plan, piloted: dict[tuple[str, str], Piloted]
) -> Iterator[tuple[str, str, str]]:
    """Each method's best rates over its regimes, and a grid that has them all inside it."""
    for method, grid in ((name, grid) for name, grid in plan.methods.items() if grid.uses):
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
        if not all(pair in piloted for pair in gate.pairs(place)):
            continue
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
