"""What one job hands over to be stored. It is plain JSON, so that a job need not load Arrow."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from geoaft import files

DIVERGED, STEPS = "diverged", "steps"
"""Recorded for every fit."""
COUNTED_COSTS = ("trainable_parameters", "stored_bytes")
PROBED_COSTS = ("wall_seconds", "throughput", "peak_memory_bytes")


class Measurement(NamedTuple):
    """One number, or one number for each example of the split."""

    regime: str
    method: str
    phase: Literal["search", "final", "cost"]
    trial: int
    seed: int | None
    split: Literal["validation", "test"] | None
    metric: str
    value: float | list[float]


class Environment(BaseModel, frozen=True):
    packages: dict[str, str]
    hardware: dict[str, str]


class Record(BaseModel, frozen=True):
    environment: Environment
    measurements: list[Measurement]


def write_record(path: Path, measurements: list[Measurement]) -> None:
    record = Record(environment=this_environment(), measurements=measurements)
    files.write(path, record.model_dump_json().encode())


def read_record(path: Path) -> Record:
    return Record.model_validate_json(path.read_bytes())


@cache
def this_environment() -> Environment:
    packages = {name: version(name) for name in ("torch", "numpy", "numba")}
    hardware = {
        "processor": _processor(),
        "cores": str(os.cpu_count()),
        "system": f"{platform.system()} {platform.machine()}",
    }
    return Environment(packages=packages | {"python": platform.python_version()}, hardware=hardware)


def _processor() -> str:
    if not (info := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    first = info.read_text().split("\n\n")[0].splitlines()
    fields = {
        key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first)
    }
    keys = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    return ", ".join(f"{key} {fields[key]}" for key in keys if key in fields).removeprefix(
        "model name "
    )
