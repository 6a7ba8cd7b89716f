"""Which kernel takes these tensors, if any. Numba and Triton load only when they are used."""

import os
import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TypeVar

import torch
from torch import Tensor

from geoaft.kernels.context import Context

Result = TypeVar("Result")

_FEWEST_VALUES = 2**13  # with fewer, torch is as fast, and a dry run need not wait for numba


def lp_distance_for(u: Tensor) -> Callable[[Tensor, Tensor, Tensor], Tensor] | None:
    if not u.is_cpu or u.dtype != torch.float32 or not _untraced(_numba_runs)():
        return None
    from geoaft.kernels.cpu_distance import lp_distance

    return _untraced(lp_distance)


def lp_attention_for(q: Tensor, values: Tensor, context: Context) -> Callable[..., Tensor] | None:
    learns_bias = context.bias is not None and context.bias.requires_grad
    if q.dtype == torch.float64 or (learns_bias and torch.is_grad_enabled()):
        return None
    if q.is_cpu and _untraced(_numba_runs)():
        from geoaft.kernels import cpu_attention

        return _untraced(cpu_attention.lp_attention)
    if q.is_cuda and _triton_runs_on(q.device):
        _untraced(_triton_cache)()
        from geoaft.kernels import cuda_attention

        if max(q.shape[-1], values.shape[-1]) <= cuda_attention.MAX_WIDTH:
            return _untraced(cuda_attention.lp_attention)
    return None


def suits_cpu_kernels(*tensors: Tensor) -> bool:
    """Whether numba's kernels of plain attention, GELU and dropout may take these."""
    is_plain = all(each.is_cpu and each.dtype == torch.float32 for each in tensors)
    is_large = tensors[0].numel() >= _FEWEST_VALUES
    return is_plain and is_large and not torch.is_autocast_enabled("cpu") and _numba_runs()


def _untraced(kernel: Callable[..., Result]) -> Callable[..., Result]:
    """`torch.compile` must step around a kernel. Asking only then saves loading the compiler."""
    return torch.compiler.disable(kernel) if torch.compiler.is_compiling() else kernel


@cache
def _numba_runs() -> bool:
    try:
        from geoaft.kernels.cpu_support import check_numba

        check_numba()
    except Exception as error:  # a release may drop or change a private part in any way
        warnings.warn(
            "Lp distances and other kernels will run in plain PyTorch, which is slower, because "
            f"this numba cannot build GeoAFT's kernels: {error!r:.200}",
            stacklevel=1,
        )
        return False
    return True


@cache
def _triton_cache() -> TemporaryDirectory[str] | None:
    """Triton must write what it compiles. If it cannot, it gets a folder for this process."""
    home = Path(os.environ.get("TRITON_HOME") or os.path.expanduser("~"))  # noqa: PTH111
    folder = Path(os.environ.get("TRITON_CACHE_DIR") or home / ".triton" / "cache")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError:
        temporary = TemporaryDirectory(prefix="triton-")
        os.environ["TRITON_CACHE_DIR"] = temporary.name
        return temporary
    return None


@cache
def _triton_runs_on(device: torch.device) -> bool:
    """The kernel holds NVIDIA assembly, and Triton needs Ampere or later."""
    is_nvidia = torch.version.hip is None
    return (
        is_nvidia and bool(find_spec("triton")) and torch.cuda.get_device_capability(device)[0] >= 8
    )
