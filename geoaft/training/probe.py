"""What one fit costs when it runs alone. A share of a batched job would not say."""

from collections.abc import Callable, Iterable
from itertools import accumulate, islice, pairwise, repeat
from statistics import median
from time import perf_counter

import torch
from torch.autograd.profiler import profile

from geoaft.store.record import PROBED_COSTS, Measurement
from geoaft.training.cell import Fit, Trainer
from geoaft.training.fitting import Fits

_MOST_CALLS, _MOST_SECONDS = 15, 1.0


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
    with profile(profile_memory=True) as profiler:
        work()
    assert profiler.kineto_results is not None
    events = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(accumulate((event.nbytes() for event in events), initial=0)))
