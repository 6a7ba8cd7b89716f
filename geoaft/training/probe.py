"""What one fit costs when it runs alone. A share of a batched job would not say."""

import json
from collections.abc import Callable, Iterable
from itertools import accumulate, islice, pairwise, repeat
from operator import itemgetter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch
from torch.autograd.profiler import profile

from geoaft.store.record import PROBED_COSTS, Measurement
from geoaft.training.cell import Fit, Trainer
from geoaft.training.fitting import Fits

_MOST_CALLS, _MOST_SECONDS = 15, 1.0
_MEMORY = "[memory]"


def probe(trainer: Trainer, trial: int) -> list[Measurement]:
    """`wall_seconds`: the median training step, times the registered steps.

    `throughput`: examples per second through the model and its loss, without gradients.
    `peak_memory_bytes`: the model's tensors, plus the most that one step allocates at a time.
    """
    fits = trainer.untrained([Fit(trial, trainer.cell.search_seeds[0])])
    batch = next(fits.problem.batches())

    @torch.no_grad()
    def forward() -> None:
        fits.problem.loss(fits.model, batch)

    wall_seconds = step_seconds(fits) * fits.steps
    peak = peak_bytes(
        lambda: next(fits.stepping()) if fits.steps else forward(), trainer.task.device
    )
    fits.problem.settle(fits.model)
    throughput = fits.problem.examples_per_step / median_seconds(f() for f in repeat(forward))
    resident = sum(tensor.nbytes for tensor in fits.model.state_dict().values())
    costs = (wall_seconds, throughput, resident + peak)
    return [trainer.cost(trial, *cost) for cost in zip(PROBED_COSTS, costs, strict=True)]


def step_seconds(fits: Fits) -> float:
    if not fits.steps:
        return 0.0
    return median_seconds(None for _ in repeat(None) for _ in fits.stepping())


def median_seconds(work: Iterable[None]) -> float:
    """The median time between an endless iterator's items, after a first that warms it up."""
    clock = []
    for _ in islice(work, _MOST_CALLS + 1):
        if on_gpu := torch.cuda.is_initialized():
            torch.cuda.synchronize()
        clock.append(perf_counter())
        # On a GPU, a batch of a new shape may compile a kernel, which a few items cannot outvote.
        if clock[-1] - clock[0] > _MOST_SECONDS and not on_gpu:
            break
    return median(after - before for before, after in pairwise(clock))


def peak_bytes(work: Callable[[], object], device: str = "cpu") -> int:
    """The most memory that tensors made by `work` hold at one time."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    try:
        changes = _allocations(work)
    except AttributeError, TypeError:  # torch has changed its private record of a profile
        changes = _allocations_from_trace(work)
    in_order = (nbytes for _, nbytes in sorted(changes, key=itemgetter(0)))
    return max(accumulate(in_order, initial=0))


def _allocations(work: Callable[[], object]) -> list[tuple[float, int]]:
    """The time and the bytes of each allocation. Those of a release are negative."""
    profiler: Any
    with profile(profile_memory=True) as profiler:
        work()
    events = profiler.kineto_results.events()
    return [(event.start_ns(), event.nbytes()) for event in events if event.name() == _MEMORY]


def _allocations_from_trace(work: Callable[[], object]) -> list[tuple[float, int]]:
    """The same from the profiler's public export, which is slower."""
    on_cpu = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=on_cpu, profile_memory=True) as profiler:
        work()
    with TemporaryDirectory() as folder:
        profiler.export_chrome_trace(str(path := Path(folder, "trace.json")))
        events = json.loads(path.read_bytes())["traceEvents"]
    return [(each["ts"], each["args"]["Bytes"]) for each in events if each.get("name") == _MEMORY]
