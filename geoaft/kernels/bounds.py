"""Keeping a parameter between two bounds, in a way that lets it leave them."""

from typing import Any

import torch
from torch import Tensor

from geoaft.kernels.dispatch import runs_triton


def descending_inwards(parameter: Tensor, low: float, high: float) -> Tensor:
    """The parameter itself. At or past a bound, it gets only gradients that lead back inside."""
    if not torch.is_grad_enabled():
        return parameter
    found: Tensor = _Inwards.apply(parameter, low, high)
    return found


class _Inwards(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parameter: Tensor, low: float, high: float) -> Tensor:
        ctx.bounds = low, high
        ctx.save_for_backward(parameter)
        return parameter.view_as(parameter)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (value,), (low, high) = ctx.saved_tensors, ctx.bounds
        if runs_triton(grad) and not (torch.compiler.is_compiling() or torch.is_grad_enabled()):
            from geoaft.kernels.cuda.bounds import inward_gradient  # one launch in place of six

            return inward_gradient(grad, value, low, high), None, None
        return grad.masked_fill(torch.where(grad > 0, value <= low, value >= high), 0), None, None
