"""Fused attention as a differentiable operation, and as two operators for `torch.compile`."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.context import LANES, Call, Context, dropout_seed
from geoaft.kernels.dispatch import kernels_for
from geoaft.kernels.formula import Score, for_heads


def fused_attention(
    q: Tensor,
    k: Tensor,
    values: Tensor,
    context: Context,
    score: Score | None = None,
    points: tuple[Tensor, Tensor] | None = None,
    maps: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """softmax(scale · q·k + bias + score(u, v)) · values, in memory linear in tokens.

    u and v are the `points`, or what the (heads, m, head_dim) `maps` make of q and k. k and the
    values may have fewer heads than q. The bias gets no gradient.
    """
    dtype = q.dtype if q.dtype == k.dtype == values.dtype else torch.float32
    tokens = [for_kernels(x.to(dtype)) for x in (q, k, values)]
    u, v = (None, None) if points is None else (for_kernels(x.float()) for x in points)
    signature, parameters = ("", []) if score is None else described(score, q, points, maps)
    seed = dropout_seed(q.device) if context.dropout else None
    rules = (context.mask, context.bias, seed, signature, float(context.scale))
    flags = (bool(context.is_causal), float(context.dropout))
    if torch.compiler.is_compiling():  # it refuses one tensor for two inputs, as tied maps are
        tokens, parameters = ([x.view_as(x) for x in each] for each in (tokens, parameters))
    if torch.is_grad_enabled():
        out: Tensor = _Attention.apply(*tokens, u, v, *rules, *flags, *parameters)
    else:
        out, _ = _run_forward(*tokens, u, v, joined(q, parameters), *rules, *flags)
    out = out if out.shape[3] == values.shape[3] else out[..., : values.shape[3]]
    return out.to(result_dtype(q))


def result_dtype(q: Tensor) -> torch.dtype:
    """As SDPA's is: autocast's if that is on, and otherwise q's."""
    device = q.device.type
    is_cast = not q.is_meta and q.dtype != torch.float64 and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_cast else q.dtype


def described(
    score: Score,
    like: Tensor,
    points: tuple[Tensor, Tensor] | None,
    maps: tuple[Tensor, Tensor] | None,
) -> tuple[str, list[Tensor]]:
    """The signature and the parameters of a `Call`. Points that are given have identity maps."""
    if points is None:
        assert maps is not None
        both = [for_heads(matrix, like, torch.float32) for matrix in maps]
    else:
        eyes = (torch.eye(x.shape[3], dtype=torch.float32, device=x.device) for x in points)
        both = [eye.expand(like.shape[1], -1, -1) for eye in eyes]
    signature = score.signature(both[0].shape[1], both[1].shape[1])
    return signature, [*map(for_kernels, both), *score.rows(like)]


def for_kernels(tensor: Tensor) -> Tensor:
    """On the CPU, in float32 and padded to whole vectors along its last axis."""
    if not tensor.is_cpu:
        return tensor
    tensor, missing = tensor.float(), -tensor.shape[-1] % LANES
    return torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor


def joined(like: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    if not parameters:
        return like.new_empty(like.shape[1], 0, dtype=torch.float32)
    return torch.cat([parameter.flatten(1) for parameter in parameters], 1)


@cache
def _parameter_major(heads: int, sizes: tuple[int, ...], device: torch.device) -> Tensor:
    """The order that puts each parameter of `joined` in one piece, or autograd would copy each."""
    places = torch.arange(heads * sum(sizes), device="cpu").view(heads, -1)
    return torch.cat([part.flatten() for part in places.split(list(sizes), 1)]).to(device)


def _forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    call = Call(*arguments)
    out, softmax = call.results()
    kernels_for(call.q).forward(call, out, softmax)
    return out, softmax


def _backward(
    out: Tensor, softmax: Tensor, out_grad: Tensor, wanted: list[bool], sizes: list[int], *rest: Any
) -> list[Tensor]:
    """The tokens' gradients, and then those of the parameters of these sizes, end to end."""
    call = Call(*rest)
    grads = call.gradients(wanted)
    found = kernels_for(call.q).backward(call, out, softmax, out_grad, grads).flatten()
    if sizes:
        found = found.index_select(0, _parameter_major(out.shape[1], tuple(sizes), out.device))
    return [*grads, found]


_SAVED = "Tensor out, Tensor softmax, Tensor out_grad"
_CALL = (
    "Tensor q, Tensor k, Tensor values, Tensor? u, Tensor? v, Tensor parameters, Tensor? mask, "
    "Tensor? bias, Tensor? seed, str signature, float scale, bool is_causal, float dropout"
)
_forward_operator = torch.library.custom_op(
    "geoaft::attention", _forward, mutates_args=(), schema=f"({_CALL}) -> (Tensor, Tensor)"
)
_backward_operator = torch.library.custom_op(
    "geoaft::attention_backward",
    _backward,
    mutates_args=(),
    schema=f"({_SAVED}, bool[] wanted, int[] sizes, {_CALL}) -> Tensor[]",
)


@_forward_operator.register_fake
def _forward_shapes(*arguments: Any) -> tuple[Tensor, Tensor]:
    return Call(*arguments).results()


@_backward_operator.register_fake
def _backward_shapes(*arguments: Any) -> list[Tensor]:
    call = Call(*arguments[5:])
    return [*call.gradients(arguments[3]), call.parameters.new_empty(call.parameters.numel())]


def _run_forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    """Eager calls go around the operators, whose first use loads torch's compiler."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    run: Any = _forward_operator if is_traced else _forward
    out, softmax = run(*arguments)
    return out, softmax


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        tokens, rules, options = arguments[:5], arguments[5:8], arguments[8:12]
        tensors = (*tokens, joined(tokens[0], arguments[12:]), *rules)
        out, softmax = _run_forward(*tensors, *options)
        ctx.save_for_backward(out, softmax, *tensors)
        ctx.options, ctx.shapes = options, [parameter.shape for parameter in arguments[12:]]
        ctx.wanted = [x is not None and x.requires_grad for x in tokens]
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        out, softmax, *tensors = ctx.saved_tensors
        run = _backward_operator if torch.compiler.is_compiling() else _backward
        sizes = [math.prod(shape[1:]) for shape in ctx.shapes]
        *grads, flat = run(out, softmax, out_grad, ctx.wanted, sizes, *tensors, *ctx.options)
        parts = flat.split([size * out.shape[1] for size in sizes]) if sizes else ()
        of_parameters = [part.view(shape) for part, shape in zip(parts, ctx.shapes, strict=True)]
        of_tokens = [
            _over_groups(grad, x) if want else None
            for grad, x, want in zip(grads, tensors[:5], ctx.wanted, strict=True)
        ]
        return *of_tokens, *[None] * 7, *of_parameters


def _over_groups(grad: Tensor, x: Tensor) -> Tensor:
    return grad if grad.shape[1] == x.shape[1] else grad.unflatten(1, (x.shape[1], -1)).sum(2)
