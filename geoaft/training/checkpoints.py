"""What an unfinished job has done so far, so that a kill loses little of it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from geoaft.tasks.caching import save


@dataclass(frozen=True)
class Checkpoints:
    """Tensors and plain values, by name. With no folder, nothing is kept."""

    folder: Path | None = None

    def load(self, name: str) -> Any:
        if self.folder is None or not (path := self.folder / f"{name}.pt").exists():
            return None
        return torch.load(path, weights_only=True)

    def save(self, name: str, state: object) -> None:
        if self.folder is not None:
            save(self.folder / f"{name}.pt", state)

    def clear(self) -> None:
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
