"""softmax(scale · q·k + bias − weight · ‖u − v‖_p) · values on the CPU, in memory linear in tokens.

This module lays out the tensors for the kernels of `cpu_sweeps`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels import cpu_sweeps
from geoaft.kernels.context import Context, Tokens, token_major
from geoaft.kernels.cpu_jit import rows_contiguous
from geoaft.kernels.cpu_rules import Rules, rules_of
from geoaft.kernels.cpu_simd import LANES


def lp_attention(
    q: Tensor,
    k: Tensor,
    values: Tensor,
    u: Tensor,
    v: Tensor,
    p: Tensor,
    weight: Tensor,
    context: Context,
) -> Tensor:
    """Tokens are (batch, heads, tokens, ·), p and weight (heads,). The bias gets no gradient.

    u and v may be the (heads, m, head_dim) matrices that give them from q and k. Each head is then
    projected while it is in cache, which saves a third of a short sequence's time.
    """
    rules = rules_of(context, (*q.shape[:3], k.shape[2]))
    wide = (_whole_vectors(tensor.float()) for tensor in (q, k, values))
    points = map(_whole_vectors, (u, v)) if u.dim() == 3 else (u, v)
    out: Tensor = _Attention.apply(rules, *wide, *points, p, weight)  # type: ignore[no-untyped-call]
    return (out if out.shape[-1] == values.shape[-1] else out[..., : values.shape[-1]]).to(q.dtype)


def _whole_vectors(tensor: Tensor) -> Tensor:
    missing = -tensor.shape[-1] % LANES
    return rows_contiguous(torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor)


def _room_for_points(tokens: Tensor, m: int) -> Tensor:
    """Each row has whole vectors behind it, for the kernel to write."""
    return tokens.new_empty(*tokens.shape[:3], m + -m % LANES)[..., :m]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rules: Rules, *tensors: Tensor) -> Tensor:
        x = Tokens(*tensors)
        maps = x.q.new_empty(2, 0, 0, 0)
        if x.u.dim() == 3:
            maps, m = torch.stack([x.u, x.v]), x.u.shape[1]
            x = x._replace(u=_room_for_points(x.q, m), v=_room_for_points(x.k, m))
        out, softmax = token_major(x.q, x.values.shape[-1]), x.q.new_empty(2, *x.q.shape[:3])
        ctx.rules, ctx.pairs = rules, x.q.shape[:3].numel() * x.k.shape[2]
        cpu_sweeps.forward(ctx.pairs, x, _whole_vectors(maps.mT), rules, out, softmax)
        ctx.save_for_backward(maps, out, softmax, *x)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        maps, out, softmax, *tensors = ctx.saved_tensors
        x, wanted = Tokens(*tensors), Tokens(*ctx.needs_input_grad[1:])
        # An empty array tells the kernel to skip that product, as a frozen layer can.
        wide = [torch.empty_like(x[n] if wanted[n] else x[n][:0]) for n in range(3)]
        points = [torch.zeros_like(x.u), torch.empty_like(x.v)]
        per_head = x.p.new_zeros(2, *x.q.shape[:2])
        grad, maps_grad = Tokens(*wide, *points, *per_head), maps.new_empty(len(x.q), *maps.shape)
        saved = (x, maps, ctx.rules, wanted.p, out, softmax)
        cpu_sweeps.backward(ctx.pairs, *saved, rows_contiguous(out_grad), grad, maps_grad)
        grads = (*wide, *(maps_grad.sum(0) if maps.numel() else points), *per_head.sum(1))
        return None, *(g if want else None for g, want in zip(grads, wanted, strict=True))
