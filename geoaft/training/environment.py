"""The packages and hardware that decide a job's round-off."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from geoaft.errors import InputError
from geoaft.protocol.identity import LIBRARIES, MODEL_LIBRARIES
from geoaft.run_context import Device
from geoaft.store.record import Environment


@cache
def this_environment(device: Device = "cpu") -> Environment:
    packages = {name: version(name) for name in LIBRARIES + MODEL_LIBRARIES}
    hardware = {
        "processor": _processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": str(os.cpu_count()),
        "system": f"{platform.system()} {platform.machine()}",
    }
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("the device is cuda, but PyTorch finds no GPU here; use cpu")
    hardware["device"] = f"cuda: {torch.cuda.get_device_name()}" if device == "cuda" else device
    return Environment(packages=packages | {"python": platform.python_version()}, hardware=hardware)


def _processor() -> str:
    if not (info := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    lines = (line.partition(":") for line in info.read_text().split("\n\n")[0].splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    keys = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    return " / ".join(fields[key] for key in keys if key in fields)
