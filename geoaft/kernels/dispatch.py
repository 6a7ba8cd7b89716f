"""Which kernel takes these tensors, if any. Numba and Triton load only when they are used."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from geoaft.kernels.context import Context


def lp_distance_for(u: Tensor) -> Callable[[Tensor, Tensor, Tensor], Tensor] | None:
    if not u.is_cpu or u.dtype != torch.float32:
        return None
    from geoaft.kernels.cpu_distance import lp_distance

    return _untraced(lp_distance)


def lp_attention_for(q: Tensor, values: Tensor, context: Context) -> Callable[..., Tensor] | None:
    learns_bias = context.bias is not None and context.bias.requires_grad
    if q.dtype == torch.float64 or (learns_bias and torch.is_grad_enabled()):
        return None
    if q.is_cpu:
        from geoaft.kernels import cpu_attention

        return _untraced(cpu_attention.lp_attention)
    if q.is_cuda and _triton_runs_on(q.device):
        from geoaft.kernels import cuda_attention

        if max(q.shape[-1], values.shape[-1]) <= cuda_attention.MAX_WIDTH:
            return _untraced(cuda_attention.lp_attention)
    return None


def _untraced(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`torch.compile` must step around a kernel. Asking only then saves loading the compiler."""
    return torch.compiler.disable(kernel) if torch.compiler.is_compiling() else kernel


@cache
def _triton_runs_on(device: torch.device) -> bool:
    """The kernel holds NVIDIA assembly, and Triton needs Ampere or later."""
    is_nvidia = torch.version.hip is None
    return (
        is_nvidia and bool(find_spec("triton")) and torch.cuda.get_device_capability(device)[0] >= 8
    )
