"""What the benchmarks share."""

import ctypes
import shutil
from pathlib import Path
from statistics import median
from time import perf_counter

REPOSITORY = Path(__file__).parents[1]


def print_machine():
    from geoaft.training.environment import this_environment  # loads torch

    environment = this_environment()
    print(*(f"{k} {v}" for k, v in (environment.hardware | environment.packages).items()), sep="; ")


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def keep_freed_memory():
    """By default glibc unmaps large blocks, and a peer with big temporaries times page faults."""
    trim_threshold, most_mappings = -1, -4
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, -1)
        mallopt(most_mappings, 0)


def race(contenders, seconds=1.0, least=5):
    """Each contender's median milliseconds. They take turns, so drift in the machine hits all."""
    times = {name: [] for name in contenders}
    for work in contenders.values():
        work()
    deadline = perf_counter() + seconds * len(contenders)
    while min(map(len, times.values())) < least or perf_counter() < deadline:
        for name, work in contenders.items():
            start = perf_counter()
            work()
            times[name].append(perf_counter() - start)
    return {name: 1000 * median(each) for name, each in times.items()}


def copy_workflow(folder):
    """Make `folder` a study folder with no studies in it."""
    shutil.copy(REPOSITORY / "Snakefile", folder)
    for name in ("workflow", "profiles"):
        shutil.copytree(REPOSITORY / name, folder / name)
    (folder / "preregistration").mkdir()
