"""What a run takes from the place where it happens. None of it is part of a protocol."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Device = Literal["cpu", "cuda"]


@dataclass(frozen=True)
class RunContext:
    home: Path = Path("preregistration")
    """The preregistration's folder, which its paths are relative to."""
    cache: Path = Path("results/.cache")
    """Where frozen features are kept. It is safe to delete."""
    device: Device = "cpu"
    workers: int = 1
    """How many batches may pass through a frozen model at a time. Results do not depend on it."""
    revisions: Mapping[str, str] = field(default_factory=dict)
    """The hashes that a lock holds: of each data set, and the commit of each Hub model."""
