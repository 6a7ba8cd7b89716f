"""Refusing a model that is too large, before the system would kill the job for it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from geoaft.errors import InputError

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, in cgroups v2 and v1."""


def refuse_unless_it_fits(nbytes: float, what: str, device: str) -> None:
    if device == "cuda":
        total, holder = torch.cuda.mem_get_info()[1], "GPU"
    else:
        limits = ((limit, "container or job") for limit in _cgroup_limits())
        total, holder = min([(psutil.virtual_memory().total, "machine"), *limits])
    if nbytes > total:
        raise InputError(
            f"{what} would take at least {nbytes / 2**30:,.1f} GiB, and this {holder} has "
            f"{total / 2**30:,.1f}; use a smaller model, fewer `layers`, or a smaller "
            "`batch_size` with `training.accumulate`",
            "model",
        )


def _cgroup_limits() -> Iterator[int]:
    """Of this process's cgroup and of each above it. A container may see its own as the root."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if name := _LIMIT_FILES.get(controller):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # it is hidden, or its limit is `max`
                    yield int((_CGROUPS / controller / group / name).read_text())
