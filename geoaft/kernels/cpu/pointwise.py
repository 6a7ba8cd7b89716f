"""GELU and dropout on the CPU, each in one pass over a float32 tensor."""

import math
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.context import LANES, dropout_seed
from geoaft.kernels.cpu.bit_functions import dropout_factor
from geoaft.kernels.cpu.jit import Kernel, random_key, run, words, workers_for
from geoaft.kernels.cpu.loops import compile_loop
from geoaft.kernels.cpu.machine_code import FLOAT_BYTES
from geoaft.kernels.cpu.phases import Output, Slot
from geoaft.kernels.tracing.functions import exp_to_one
from geoaft.kernels.tracing.graph import Node, if_less, maximum

_ROW = 1024  # a worker's turn, and a row of dropout
_VECTORS = 4
_PEAK = 1 / math.sqrt(2 * math.pi)  # of the normal density
_CUBIC = 0.044715
_LEAST_POWER = -60.0  # of e. Below it come subnormal numbers, which are slow
_SOURCE, _OUT, _EXTRA = (Slot(array, 0, per_column=1) for array in range(3))
_KEY, _RATE = Slot(2, _ROW), Slot(2, _ROW + 1)
"""For dropout, the third array numbers a row's columns, and then holds these."""


def gelu(x: Tensor, by_tanh: bool = False) -> Tensor:
    """x · Φ(x), or its approximation by tanh."""
    out: Tensor = _Gelu.apply(x, by_tanh)
    return out


def dropout(x: Tensor, rate: float) -> Tensor:
    """For 0 < rate < 1. The mask depends on one draw from torch's generator, and is not stored."""
    out: Tensor = _Dropout.apply(x, rate, int(dropout_seed(x.device)))
    return out


def _normal(x: Node) -> tuple[Node, Node]:
    """Φ and its derivative. The tail is Abramowitz and Stegun's 26.2.17, good to 7.5e-8."""
    density = exp_to_one(maximum(x * x * -0.5, _LEAST_POWER)) * _PEAK
    t = 1 / (1 + abs(x) * 0.2316419)
    series = (((1.330274429 * t + -1.821255978) * t + 1.781477937) * t + -0.356563782) * t
    tail = density * t * (series + 0.319381530)
    return if_less(x, 0, tail, 1 - tail), density


def _logistic(x: Node) -> tuple[Node, Node]:
    """(1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2, and its derivative."""
    odds = exp_to_one(maximum(abs(x) * (1 + x * x * _CUBIC) * (-4 * _PEAK), _LEAST_POWER))
    large = 1 / (1 + odds)
    small = odds * large
    return if_less(x, 0, small, large), small * large * (1 + x * x * (3 * _CUBIC)) * (4 * _PEAK)


@cache
def _gelu_loop(by_tanh: bool, with_slope: bool) -> int:
    x = _SOURCE.value
    share, density = _logistic(x) if by_tanh else _normal(x)
    outputs = [Output(_OUT, x * share), Output(_EXTRA, share + x * density)]
    return compile_loop(outputs[: 1 + with_slope], width=_VECTORS)


@cache
def _dropout_loop() -> int:
    kept = dropout_factor(_RATE.value, _KEY.value, _EXTRA.value)
    return compile_loop([Output(_OUT, _SOURCE.value * kept)], width=_VECTORS)


class _Plan(NamedTuple):
    loop: int
    size: int
    source: int
    out: int
    extra: int
    seed: int
    """Negative if `extra` is as long as the source, and not dropout's row for each worker."""


@Kernel
def _by_rows(worker: int, workers: int, plan: _Plan) -> None:
    for start in range(worker * _ROW, plan.size, workers * _ROW):
        shift = start * FLOAT_BYTES
        extra = plan.extra + shift
        if plan.seed >= 0:
            extra = plan.extra + worker * 2 * _ROW * FLOAT_BYTES
            words(extra)[_ROW] = random_key(plan.seed, start)
        count = min(_ROW, plan.size - start)
        run(plan.loop, (1, count, plan.source + shift, plan.out + shift, extra))


def _flat(x: Tensor) -> Tensor:
    """In whole turns."""
    flat, missing = x.contiguous().view(-1), -x.numel() % (_VECTORS * LANES)
    return torch.nn.functional.pad(flat, (0, missing)) if missing else flat


def _shaped(flat: Tensor, like: Tensor) -> Tensor:
    return flat[: like.numel()].view(like.shape).detach()


class _Gelu(torch.autograd.Function):
    """It keeps the derivative in place of the input, so the backward pass is one product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, by_tanh: bool) -> Tensor:
        source, with_slope = _flat(x), ctx.needs_input_grad[0]
        out, slope = torch.empty_like(source), source.new_empty(len(source) * with_slope)
        addresses = (source.data_ptr(), out.data_ptr(), slope.data_ptr())
        plan = _Plan(_gelu_loop(by_tanh, with_slope), len(source), *addresses, seed=-1)
        _by_rows(workers_for(len(source) // LANES), plan)
        ctx.save_for_backward(slope)
        return _shaped(out, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad * _shaped(ctx.saved_tensors[0], grad), None


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.draw, source, workers = (rate, seed), _flat(x), workers_for(x.numel() // LANES)
        out, extra = torch.empty_like(source), source.new_empty(workers, 2 * _ROW)
        extra[:, :_ROW], extra[:, _RATE.offset] = torch.arange(_ROW, device=x.device), rate
        addresses = (source.data_ptr(), out.data_ptr(), extra.data_ptr())
        _by_rows(workers, _Plan(_dropout_loop(), len(source), *addresses, seed))
        return _shaped(out, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, *ctx.draw), None, None
