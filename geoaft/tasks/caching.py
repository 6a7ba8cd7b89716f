"""Tensors that many cells need, computed once."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, cast

import torch
from filelock import FileLock
from torch import Tensor

from geoaft import files
from geoaft.hashing import sha256

Tensors = dict[str, Tensor]


def memoized[M: Callable[..., Any]](method: M) -> M:
    """Keep a method's results on its object, for all of a job's fits. Callers alter none."""

    @wraps(method)
    def once(self: object, *arguments: object) -> Any:
        memos, key = vars(self).setdefault("_memos", {}), (method.__name__, *arguments)
        if key not in memos:
            memos[key] = method(self, *arguments)
        return memos[key]

    return cast(M, once)


def cached(folder: Path, key: object, compute: Callable[[], Tensors]) -> Tensors:
    """`key` is plain data that holds all that `compute` depends on. Jobs share the file's pages."""
    path = folder / f"{sha256(key)[:32]}.pt"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                save(path, compute())
    found: Tensors = torch.load(path, mmap=True, weights_only=True)
    return found


def save(path: Path, value: object) -> None:
    with files.replacing(path) as file:
        try:
            torch.save(value, file)
        except RuntimeError as error:  # how torch reports a full disk
            raise OSError(f"{path} could not be written; is the disk full?") from error
