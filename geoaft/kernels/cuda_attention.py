"""softmax(scale · q·k + bias − weight · ‖u − v‖_p) · values on CUDA, in memory linear in tokens.

This module plans and launches the Triton kernels of `cuda_sweeps`.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels import cuda_sweeps
from geoaft.kernels.context import Context, Tokens, token_major
from geoaft.kernels.cuda_tiles import Plan, Rules, Side, View

MAX_WIDTH = 256
"""Of q, k and the values. Wider tiles do not fit in shared memory."""


class _Tiling(NamedTuple):
    rows: int
    columns: int
    stages: int  # of the pipeline that loads the other side's tiles


_SMALLEST = _Tiling(rows=16, columns=16, stages=1)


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
    """Tokens are (batch, heads, tokens, ·); p and weight are (heads,). The bias gets no gradient.

    float32 products use TF32 only if torch's matmul setting allows it.
    """
    if max(q.shape[-1], values.shape[-1]) > MAX_WIDTH:
        raise ValueError(
            f"the CUDA kernel takes heads up to {MAX_WIDTH} wide; "
            f"got {q.shape[-1]} for q and k, and {values.shape[-1]} for the values"
        )
    dtype = q.dtype if q.dtype == k.dtype == values.dtype else torch.float32
    wide = (tensor.to(dtype) for tensor in (q, k, values))
    tensors = (*wide, u, v, p.contiguous(), weight.contiguous())
    out: Tensor = _Attention.apply(context, *tensors)  # type: ignore[no-untyped-call]
    return out.to(q.dtype)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, context: Context, *tensors: Tensor) -> Tensor:
        x = Tokens(*tensors)
        out, normalisers = token_major(x.q, x.values.shape[-1]), x.u.new_empty(*x.q.shape[:3], 2)
        # The seed stays on the device, so drawing it does not wait for the GPU.
        seed = torch.randint(2**62, (1,), device=x.q.device) if context.dropout else None
        ctx.context = context
        ctx.save_for_backward(out, normalisers, seed, *tensors)
        queries, keys = _side(x.q, x.u, out), _side(x.k, x.v, x.values)
        _launch(cuda_sweeps.forward, x, context, seed, queries, keys, x.p, x.weight, normalisers)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        out, normalisers, seed, *tensors = ctx.saved_tensors
        x, wanted = Tokens(*tensors), Tokens(*ctx.needs_input_grad[1:])
        q, k, values, u, v = (
            token_major(tensor, tensor.shape[-1]) if want else None
            for tensor, want in zip(x[:5], wanted, strict=False)
        )
        p, weight = (x.u.new_empty(x.q.shape[:3]) if want else None for want in wanted[5:])
        queries, keys = _side(x.q, x.u, out_grad), _side(x.k, x.v, x.values)
        means, call = x.u.new_empty(x.q.shape[:3]), (x, ctx.context, seed)
        shared = (x.p, x.weight, normalisers, means)
        _launch(cuda_sweeps.row_means, *call, queries, _view(out), means)
        if wanted.q or wanted.u or wanted.p or wanted.weight:
            grad = Side(_view(q), _view(u), None, queries.tokens)
            arguments = (queries, keys, grad, *shared, p, weight, False)
            _launch(cuda_sweeps.backward, *call, *arguments, is_crowded=True)
        if wanted.k or wanted.v or wanted.values:
            grad = Side(_view(k), _view(v), _view(values), keys.tokens)
            _launch(cuda_sweeps.backward, *call, keys, queries, grad, *shared, None, None, True)
        per_head = (None if parts is None else parts.sum((0, 2)) for parts in (p, weight))
        return None, q, k, values, u, v, *per_head


def _view(tensor: Tensor | None) -> View | None:
    return None if tensor is None else View(tensor, *tensor.stride())


def _side(features: Tensor, points: Tensor, payload: Tensor) -> Side:
    return Side(_view(features), _view(points), _view(payload), features.shape[2])


def _per_pair(tensor: Tensor | None, x: Tokens) -> View | None:
    return None if tensor is None else _view(tensor.expand(*x.q.shape[:3], x.k.shape[2]))


def _padded(width: int) -> int:
    """Triton's tiles are powers of two, and its products need 16 columns."""
    return max(16, 1 << (width - 1).bit_length())


def _precision() -> str:
    """Three TF32 products, of high and low parts, keep float32's accuracy on tensor cores."""
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "tf32x3"


def _tiling(is_crowded: bool, x: Tokens) -> _Tiling:
    """The fastest on an H100. 64 rows on 4 warps is the unit of Hopper's tensor cores.

    Few columns leave registers for more programs. The queries' backward sweep is crowded by the
    sums for p and the weight, and is faster with no pipeline.
    """
    token_bytes = (_padded(x.q.shape[-1]) + _padded(x.values.shape[-1])) * x.q.element_size()
    if token_bytes > 1024:
        return _SMALLEST
    return _Tiling(rows=64, columns=16, stages=1 if is_crowded else 3 if token_bytes <= 256 else 2)


def _launch(
    kernel: Any,
    x: Tokens,
    context: Context,
    seed: Tensor | None,
    own: Side,
    *arguments: Any,
    is_crowded: bool = False,
) -> None:
    """Run one program for each tile of `own`'s tokens in each head."""
    batch, heads, _, d = x.q.shape
    width, m = x.values.shape[-1], x.u.shape[-1]
    if not batch * heads * own.tokens:
        return
    mask, bias = _per_pair(context.mask, x), _per_pair(context.bias, x)
    rules = Rules(mask, bias, seed, float(context.scale), float(context.dropout), heads)
    sizes = (d, _padded(d), width, _padded(width), m)
    flags = (
        bool(context.is_causal),
        *(view is not None and view.row != 0 for view in (mask, bias)),
    )

    def run(tiling: _Tiling) -> None:
        plan = Plan(*map(tl.constexpr, (*sizes, tiling.rows, tiling.columns, *flags, _precision())))
        grid = (batch * heads * triton.cdiv(own.tokens, tiling.rows),)
        kernel[grid](
            own,
            *arguments,
            rules,
            plan,
            num_warps=4,
            num_stages=tiling.stages,
            enable_fp_fusion=True,
        )

    with torch.cuda.device_of(x.q):
        try:
            run(_tiling(is_crowded, x))
        except triton.OutOfResources:  # many GPUs have less than half of Hopper's shared memory
            run(_SMALLEST)
