"""The hardware that a job ran on, as far as it can be told without torch."""

import os
import platform
from pathlib import Path


def this_machine() -> dict[str, str]:
    system = f"{platform.system()} {platform.machine()}"
    return {"processor": _processor(), "cores": str(os.cpu_count()), "system": system}


def _processor() -> str:
    if not (info := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    lines = (line.partition(":") for line in info.read_text().split("\n\n")[0].splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    keys = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    return " / ".join(fields[key] for key in keys if key in fields)
