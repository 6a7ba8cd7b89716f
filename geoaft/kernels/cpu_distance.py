"""All pairwise Lp distances on the CPU, forward and backward, with no queries × keys × m tensor."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.cpu_jit import Array, Kernel, inline, rows_contiguous
from geoaft.kernels.cpu_norm import (
    ALL,
    GAP,
    SLOPES,
    UPSTREAM,
    VALUES,
    differences,
    distances,
    spread,
    workspace,
)
from geoaft.kernels.cpu_simd import LANES, load, load_first, store, store_first, total
from geoaft.kernels.cpu_tiles import padded, scratch, transpose


def lp_distance(u: Tensor, v: Tensor, p: Tensor) -> Tensor:
    """‖u_i − v_j‖_p for float32 u, v (batch, heads, tokens, m) and p (heads,)."""
    if u.shape[:2] != v.shape[:2] or u.shape[3] != v.shape[3]:  # the kernel checks no bounds
        raise ValueError(f"u and v may differ only in tokens: {tuple(u.shape)}, {tuple(v.shape)}")
    found: Tensor = _Distance.apply(u, v, p)  # type: ignore[no-untyped-call]
    return found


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
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        u, v, p = ctx.saved_tensors
        u_grad, v_grad, p_grad = torch.zeros_like(u), torch.empty_like(v), p.new_empty(u.shape[:2])
        learn_p = ctx.needs_input_grad[2]
        _backward(grad.numel(), u, v, p, learn_p, rows_contiguous(grad), u_grad, v_grad, p_grad)
        return u_grad, v_grad, p_grad.sum(0) if learn_p else None


@inline
def _queries_at_once(keys: int) -> int:
    """Short rows go side by side, so that each loop has enough turns to overlap."""
    return max(1, 256 // max(LANES, padded(keys)))


@inline
def _fill(queries: Array, columns: Array, p: float, mode: int, work: Array) -> None:
    width = columns.shape[1]
    for row in range(len(queries)):
        differences(queries[row], columns, 0, width, row * width, p, mode, work)
    distances(0, len(queries) * width, p, mode, work)


@Kernel
def _forward(worker: int, workers: int, u: Array, v: Array, p: Array, out: Array) -> None:
    batch, heads, queries, m = u.shape
    keys = v.shape[2]
    width, group = padded(keys), _queries_at_once(keys)
    columns, work = scratch(m, width), workspace(m, group * width + LANES)
    for job in range(worker, batch * heads, workers):
        h, b = divmod(job, batch)
        transpose(v[b, h], columns, keys, m)
        for first in range(0, queries, group):
            _fill(u[b, h, first : first + group], columns, p[h], VALUES, work)
            for i in range(first, min(queries, first + group)):
                for j in range(0, keys, LANES):
                    gaps = load(work, (GAP, (i - first) * width + j))
                    store_first(out, (b, h, i, j), keys - j, gaps)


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
    width, group = padded(keys), _queries_at_once(keys)
    columns, work = scratch(m, width), workspace(m, group * width + LANES)
    columns_grad, mode = scratch(m, width), ALL if learn_p else SLOPES
    for job in range(worker, batch * heads, workers):
        h, b = divmod(job, batch)
        transpose(v[b, h], columns, keys, m)
        columns_grad[:] = 0
        p_total = 0.0
        for first in range(0, queries, group):
            _fill(u[b, h, first : first + group], columns, p[h], mode, work)
            for i in range(first, min(queries, first + group)):
                shift = (i - first) * width
                for j in range(0, keys, LANES):
                    store(work, (UPSTREAM, shift + j), load_first(grad, (b, h, i, j), keys - j))
                p_total += total(spread(work, 0, keys, shift, u_grad[b, h, i], columns_grad))
        transpose(columns_grad, v_grad[b, h], m, keys)
        p_grad[b, h] = p_total
