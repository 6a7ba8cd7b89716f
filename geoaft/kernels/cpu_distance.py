"""All pairwise Lp distances on the CPU, forward and backward, with no queries × keys × m tensor."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.cpu_jit import Array, Kernel, rows_contiguous
from geoaft.kernels.cpu_norm import distance, finish_row, padded, spread, transpose
from geoaft.kernels.cpu_simd import LANES, load_first, splat, store_first, total


def lp_distance(u: Tensor, v: Tensor, p: Tensor) -> Tensor:
    """‖u_i − v_j‖_p for float32 u, v (batch, heads, tokens, m) and p (heads,)."""
    if u.shape[:2] != v.shape[:2] or u.shape[3] != v.shape[3]:  # the kernel checks no bounds
        raise ValueError(f"u and v may differ only in tokens: {tuple(u.shape)}, {tuple(v.shape)}")
    distances: Tensor = _Distance.apply(u, v, p)  # type: ignore[no-untyped-call]
    return distances


class _Distance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, v: Tensor, p: Tensor) -> Tensor:
        batch, heads, queries, _ = u.shape
        out = u.new_empty(heads, batch, queries, v.shape[2]).transpose(0, 1)
        _forward(out.numel(), u, v, p, out)
        ctx.save_for_backward(u, v, p)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        u, v, p = ctx.saved_tensors
        u_grad, v_grad, p_grad = torch.zeros_like(u), torch.empty_like(v), p.new_empty(u.shape[:2])
        learn_p = ctx.needs_input_grad[2]
        _backward(grad.numel(), u, v, p, learn_p, rows_contiguous(grad), u_grad, v_grad, p_grad)
        return u_grad, v_grad, p_grad.sum(0)


@Kernel
def _forward(worker: int, workers: int, u: Array, v: Array, p: Array, out: Array) -> None:
    batch, heads, queries, m = u.shape
    keys = v.shape[2]
    columns = np.zeros((m, padded(keys)), np.float32)
    for job in range(worker, batch * heads, workers):
        h, b = divmod(job, batch)
        transpose(v[b, h], columns, keys, m)
        for i in range(queries):
            for j in range(0, keys, LANES):
                d, _, _ = distance(u[b, h, i], columns, j, p[h], False, None)
                store_first(out, (b, h, i, j), keys - j, d)


@Kernel
def _backward(
    worker: int,
    workers: int,
    u: Array,
    v: Array,
    p: Array,
    learn_p: bool,
    grad: Array,
    u_grad: Array,
    v_grad: Array,
    p_grad: Array,
) -> None:
    batch, heads, queries, m = u.shape
    keys = v.shape[2]
    columns = np.zeros((m, padded(keys)), np.float32)
    columns_grad = np.zeros_like(columns)
    slopes, row_grad = np.zeros((m, LANES), np.float32), np.zeros((m, LANES), np.float32)
    for job in range(worker, batch * heads, workers):
        h, b = divmod(job, batch)
        transpose(v[b, h], columns, keys, m)
        columns_grad[:] = 0
        row_grad[:] = 0
        p_total = 0.0
        for i in range(queries):
            p_row = splat(0)
            for j in range(0, keys, LANES):
                _, factor, by_p = distance(u[b, h, i], columns, j, p[h], learn_p, slopes)
                upstream = load_first(grad, (b, h, i, j), keys - j)
                spread(upstream * factor, slopes, j, row_grad, columns_grad)
                p_row += upstream * by_p
            finish_row(row_grad, u_grad[b, h, i])
            p_total += total(p_row)
        transpose(columns_grad, v_grad[b, h], m, keys)
        p_grad[b, h] = p_total
