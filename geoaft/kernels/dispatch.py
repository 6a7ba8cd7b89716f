"""Which kernels take these tensors, if any. Numba and Triton load only when they are used."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from geoaft.kernels.context import Context

MAX_CUDA_WIDTH = 256
"""Of q, k and the values. Wider tiles do not fit in shared memory."""
_MAX_CPU_KEYS = 2**24  # they are numbered in float32
_FEWEST_VALUES = 2**13  # with fewer, torch is as fast, and a dry run need not wait for numba
_HAS_NUMBA, _HAS_TRITON = (find_spec(name) is not None for name in ("numba", "triton"))


def kernels_for(tensor: Tensor) -> Any:
    """The module with `forward` and `backward` for this tensor's device."""
    if tensor.is_cpu:
        from geoaft.kernels.cpu import attention as on_cpu

        return on_cpu
    from geoaft.kernels.cuda import attention as on_cuda

    return on_cuda


def can_fuse_attention(q: Tensor, values: Tensor, context: Context) -> bool:
    # The kernels cannot train a bias, and draw their own dropout. A reentrant checkpoint's two
    # passes must draw alike, and only the second knows whether the bias needs a gradient.
    if (bias := context.bias) is not None and (
        context.dropout or (bias.requires_grad and torch.is_grad_enabled())
    ):
        return False
    if q.dtype == torch.float64:
        return False
    if runs_triton(q):
        return max(q.shape[3], values.shape[3]) <= MAX_CUDA_WIDTH
    return q.is_cpu and _HAS_NUMBA and values.shape[2] <= _MAX_CPU_KEYS


def can_fuse_scores(u: Tensor, v: Tensor) -> bool:
    """`torch.compile` fuses the plain formula itself."""
    is_plain = u.is_cpu and u.dtype == torch.float32 and v.shape[2] <= _MAX_CPU_KEYS
    return is_plain and _HAS_NUMBA and not torch.compiler.is_compiling()


def suits_cpu_kernels(*tensors: Tensor) -> bool:
    """Whether the kernels of plain attention, GELU and dropout may take these."""
    is_plain = all(each.is_cpu and each.dtype == torch.float32 for each in tensors)
    is_large = tensors[0].numel() >= _FEWEST_VALUES
    return is_plain and is_large and not torch.is_autocast_enabled("cpu") and _HAS_NUMBA


def runs_triton(tensor: Tensor) -> bool:
    """The kernels hold NVIDIA assembly, and Triton needs Ampere or later."""
    is_nvidia = tensor.is_cuda and torch.version.hip is None
    return is_nvidia and _HAS_TRITON and torch.cuda.get_device_capability(tensor.device)[0] >= 8
