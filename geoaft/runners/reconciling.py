"""What no single job can check: that outside scores agree across seeds, methods and regimes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median, mode

import numpy as np

from geoaft.data.scores import scored
from geoaft.data.scores.scored import Scored
from geoaft.errors import InputError
from geoaft.measures import Observed
from geoaft.protocol.cell import Job
from geoaft.protocol.outside_plan import refuse_other_seeds
from geoaft.protocol.plan import Plan
from geoaft.store.record import COMMAND_COSTS, Measurement, Record

Done = Sequence[tuple[Job, Record]]


@dataclass
class Reconciled:
    measurements: list[Measurement] = field(default_factory=list)
    observed: dict[str, Observed] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    """Why some cells are left out."""


def reconcile(plan: Plan, done: Done) -> Reconciled:
    """Of the finished jobs of a study's external and imported regimes."""
    result = Reconciled()
    for regime in plan.outside():
        own = [(job, record) for job, record in done if job.cell.regime == regime]
        if plan.regimes[regime].setting.runner == "external":
            _add_commands(result, plan, regime, own)
        elif own and (observed := own[0][1].observed):
            try:
                refuse_other_seeds(result.observed | {regime: observed})
            except InputError as error:
                result.refusals.append(str(error))
            else:
                result.measurements += own[0][1].measurements
                result.observed[regime] = observed
    return result


def _add_commands(result: Reconciled, plan: Plan, regime: str, done: Done) -> None:
    fits = {
        (job.cell.method, seed): _test_scores(record)
        for job, record in done
        for seed in job.cell.final_seeds
    }
    if not fits:
        return
    usual = scored.shared_examples({str(key): fit for key, fit in fits.items()})
    kept: list[Scored] = []
    for method in plan.regimes[regime].parameters:
        own = {seed: fit for (name, seed), fit in fits.items() if name == method}
        try:
            _check(method, own, usual, plan.methods[method].allows_copies)
        except InputError as error:
            result.refusals.append(f"in {regime}, {error}")
        else:
            kept += own.values()
            records = [record for job, record in done if job.cell.method == method]
            result.measurements += _with_typical_costs(records)
    if kept:
        metrics, seeds = plan.regimes[regime].metrics, plan.protocol.seeds.final
        result.observed[regime] = scored.observe(kept, seeds, metrics)


def _test_scores(record: Record) -> Scored:
    on_test = (item for item in record.measurements if item.split == "test")
    return Scored(record.examples, {item.metric: np.array(item.value) for item in on_test})


def _check(
    method: str, fits: Mapping[int, Scored], usual: tuple[str, ...] | None, may_copy: bool
) -> None:
    scored.refuse_other_examples({scored.fit_name(method, s): f for s, f in fits.items()}, usual)
    if not may_copy:
        scored.refuse_copies(method, {seed: fit.values for seed, fit in fits.items()})


def _with_typical_costs(records: Sequence[Record]) -> Iterator[Measurement]:
    """A cell has one figure for each cost: the median time of its final fits, and their peak."""
    items = [item for record in records for item in record.measurements]
    yield from (item for item in items if item.phase != "cost" or item.seed is None)
    for metric in COMMAND_COSTS:
        if runs := [item for item in items if (item.phase, item.metric) == ("cost", metric)]:
            values = np.array([run.value for run in runs]).tolist()
            value = median(values) if metric == "wall_seconds" else max(values)
            yield runs[0]._replace(trial=mode(run.trial for run in runs), seed=None, value=value)
