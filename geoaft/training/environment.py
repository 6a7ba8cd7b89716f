"""The packages and hardware that decide a job's round-off."""

import platform
from functools import cache
from importlib.metadata import version

import torch

from geoaft.errors import InputError
from geoaft.protocol.identity import LIBRARIES, MODEL_LIBRARIES
from geoaft.run_context import Device
from geoaft.store.machine import this_machine
from geoaft.store.record import Environment


@cache
def this_environment(device: Device = "cpu") -> Environment:
    packages = {name: version(name) for name in LIBRARIES + MODEL_LIBRARIES}
    hardware = this_machine() | {"instructions": torch.backends.cpu.get_cpu_capability()}
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("the device is cuda, but PyTorch finds no GPU here; use cpu")
    hardware["device"] = f"cuda: {torch.cuda.get_device_name()}" if device == "cuda" else device
    return Environment(packages=packages | {"python": platform.python_version()}, hardware=hardware)
