"""Sharing one machine's GPUs between jobs. A cluster does that itself."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count as numbers

from filelock import FileLock, Timeout

from geoaft.errors import InputError
from geoaft.store import layout


@cache
def count() -> int:
    """Another process is asked, so that this one loads neither torch nor CUDA."""
    command = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    if not (found := int(subprocess.check_output(command))):
        raise InputError(
            "cuda was asked for, but torch finds no GPU here; use cpu, or a CUDA build of torch",
            "device",
        )
    return found


@contextmanager
def free_slot() -> Iterator[int]:
    """The lowest number that no other running job holds. A job that dies lets go of its own."""
    with ExitStack() as held:
        for slot in numbers():
            with suppress(Timeout):
                held.enter_context(FileLock(layout.CACHE / f"gpu-{slot}.lock", timeout=0))
                break
        yield slot


@contextmanager
def shown(wanted: int) -> Iterator[None]:
    """Show this job's commands so many free GPUs, and no others. With 0, nothing changes."""
    with ExitStack() as held:
        if slots := [held.enter_context(free_slot()) for _ in range(wanted)]:
            ours = os.environ.get("CUDA_VISIBLE_DEVICES")
            names = ours.split(",") if ours else list(map(str, range(max(slots) + 1)))
            own = dict.fromkeys(names[slot % len(names)] for slot in slots)
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(own)
        yield
