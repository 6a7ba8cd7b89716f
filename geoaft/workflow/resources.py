"""What each job asks a cluster for: generous bounds from the lock. A local run needs none."""

from math import ceil
from typing import NamedTuple

from geoaft.protocol.cell import Job, Setting
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import Resources

LONGEST_MINUTES = 24 * 60
"""Queues refuse a job that asks for more than their limit, and few have a lower one."""


class Needs(NamedTuple):
    mem_mb: int
    runtime: int  # minutes


class _Load(NamedTuple):
    mem_mb: int
    minutes_to_start: int
    step_seconds: float  # of one fit


_GENERATED = _Load(4_000, 10, 0.01)
_FROZEN = _Load(8_000, 20, 0.05)
_ADAPTED = _Load(16_000, 30, 2.0)
_BYTES_A_ROW = 1_000
_AROUND_A_COMMAND_MB = 500
_UNKNOWN_EXAMPLES = 50_000
TO_IMPORT = Needs(8_000, 30)


def has_model(setting: Setting) -> bool:
    return not setting.runner and bool(setting.options.get("model"))


def adapts_layers(setting: Setting) -> bool:
    return has_model(setting) and "layers" in setting.options


def _load(setting: Setting) -> _Load:
    return _ADAPTED if adapts_layers(setting) else _FROZEN if setting.data.hashes else _GENERATED


def to_prepare(setting: Setting) -> Needs:
    return Needs(_ADAPTED.mem_mb, 240) if has_model(setting) else Needs(*_FROZEN[:2])


def to_train(job: Job) -> Needs:
    cell, setting = job.cell, job.cell.setting
    batches = setting.options.get("training", {}).get("accumulate", 1)
    steps = job.fits * setting.options["steps"] * batches * cell.is_searched
    load = _load(setting)
    return _capped(load.mem_mb, load.minutes_to_start + steps * load.step_seconds / 60)


def to_run(job: Job, asked: Resources) -> Needs:
    """A user's command, once for each of the job's fits. What they declare is not capped."""
    return Needs(asked.mem_mb + _AROUND_A_COMMAND_MB, ceil(job.fits * asked.minutes) + 5)


def to_probe(plan: Plan) -> Needs:
    """A probe takes a few dozen steps of each cell."""
    loads = [_load(plan.regimes[regime].setting) for regime, _ in plan.built_in_pairs()]
    seconds = sum(5 + 60 * load.step_seconds for load in loads)
    return _capped(max(loads).mem_mb, max(loads).minutes_to_start + seconds / 60)


def to_tabulate(plan: Plan) -> Needs:
    """For a job that holds the study's store."""
    plan = plan.settled({})
    rows = len(plan.protocol.seeds.final) * sum(
        len(regime.parameters)
        * len(regime.metrics)
        * (regime.setting.data.test_examples or (_UNKNOWN_EXAMPLES if regime.setting.runner else 1))
        for regime in plan.regimes.values()
    )
    return _capped(2_000 + rows * _BYTES_A_ROW // 10**6, 10 + rows / 10**6)


def _capped(mem_mb: int, minutes: float) -> Needs:
    return Needs(mem_mb, min(ceil(minutes), LONGEST_MINUTES))
