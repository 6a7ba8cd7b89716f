"""A formula's scores for all pairs on the CPU, with no queries × keys × m tensor."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.cpu.launch import contiguous_rows, launch
from geoaft.kernels.formula import Score
from geoaft.kernels.fused import described, for_kernels, joined


def fused_scores(score: Score, u: Tensor, v: Tensor) -> Tensor:
    """`score.plain(u, v)`, for float32 points."""
    u, v = (x.expand(*torch.broadcast_shapes(u.shape[:2], v.shape[:2]), -1, -1) for x in (u, v))
    signature, parameters = described(score, u, (u, v), None)
    points = (contiguous_rows(for_kernels(x)) for x in (u, v))
    found: Tensor = _Scores.apply(signature, *points, joined(u, parameters))
    return found


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signature: str, u: Tensor, v: Tensor, parameters: Tensor) -> Tensor:
        batch, heads, queries, _ = u.shape
        out = u.new_empty(heads, batch, queries, v.shape[2]).transpose(0, 1)
        launch(signature, (u, v), parameters, out)
        ctx.signature = signature
        ctx.save_for_backward(u, v, parameters)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (u, v, parameters), grad = ctx.saved_tensors, contiguous_rows(grad)
        grads = (u.new_empty(u.shape), v.new_empty(v.shape))
        found = launch(ctx.signature, (u, v), parameters, None, out_grad=grad, source_grads=grads)
        return None, *grads, found
