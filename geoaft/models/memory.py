"""Refusing a model that is too large, before the system would kill the job for it."""

import psutil
import torch

from geoaft.errors import InputError


def refuse_unless_it_fits(nbytes: float, what: str, device: str) -> None:
    total = torch.cuda.mem_get_info()[1] if device == "cuda" else psutil.virtual_memory().total
    if nbytes > total:
        raise InputError(
            f"{what} would take at least {nbytes / 2**30:,.1f} GiB, and this "
            f"{'GPU' if device == 'cuda' else 'machine'} has {total / 2**30:,.1f}; use a smaller "
            "model, fewer `layers`, or a smaller `batch_size` with `training.accumulate`",
            "model",
        )
