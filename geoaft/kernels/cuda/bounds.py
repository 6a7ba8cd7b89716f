"""`kernels.bounds`' gradient in one launch."""

# mypy: disable-error-code="untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from geoaft.kernels.cuda.tiles import OPTIONS

_BLOCK = tl.constexpr(128)


def inward_gradient(grad: Tensor, value: Tensor, low: float, high: float) -> Tensor:
    grad, value = grad.contiguous(), value.contiguous()
    out, grid = torch.empty_like(grad), (triton.cdiv(grad.numel(), _BLOCK.value),)
    with torch.cuda.device_of(grad):
        kernel[grid](grad, value, out, low, high, grad.numel(), **OPTIONS)
    return out


@triton.jit
def kernel(
    grad: tl.tensor, value: tl.tensor, out: tl.tensor, low: float, high: float, count: int
) -> None:
    index = tl.program_id(0) * _BLOCK + tl.arange(0, _BLOCK)
    slope, x = tl.load(grad + index, index < count), tl.load(value + index, index < count)
    tl.store(
        out + index, tl.where(tl.where(slope > 0, x <= low, x >= high), 0.0, slope), index < count
    )
