"""GELU and dropout on the CPU, each in one pass over a float32 tensor."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geoaft.kernels.cpu_jit import Array, Kernel, inline
from geoaft.kernels.cpu_rules import dropout_factor, dropout_seed
from geoaft.kernels.cpu_simd import (
    LANES,
    Vector,
    absolute,
    exp,
    if_less,
    load,
    load_first,
    maximum,
    store,
    store_first,
)

_BLOCK = 1024  # a worker's turn, and a row of dropout
_PEAK = 1 / math.sqrt(2 * math.pi)  # of the normal density
_CUBIC = 0.044715
_LEAST_POWER = -60.0  # of e. Below it come subnormal numbers, which are slow


def gelu(x: Tensor, by_tanh: bool = False) -> Tensor:
    """x · Φ(x), or its approximation by tanh."""
    out: Tensor = _Gelu.apply(x.contiguous(), by_tanh)  # type: ignore[no-untyped-call]
    return out


def dropout(x: Tensor, rate: float) -> Tensor:
    """For 0 < rate < 1. The mask depends on one draw from torch's generator, and is not stored."""
    out: Tensor = _Dropout.apply(x, np.float32(rate), dropout_seed())  # type: ignore[no-untyped-call]
    return out


@inline
def _read(array: Array, at: int) -> Vector:
    left = len(array) - at
    return load(array, (at,)) if left >= LANES else load_first(array, (at,), left)


@inline
def _write(array: Array, at: int, vector: Vector) -> None:
    left = len(array) - at
    if left >= LANES:
        store(array, (at,), vector)
    else:
        store_first(array, (at,), left, vector)


@inline
def _normal(x: Vector) -> tuple[Vector, Vector]:
    """Φ and its derivative. The tail is Abramowitz and Stegun's 26.2.17, good to 7.5e-8."""
    density, t = exp(maximum(x * x * -0.5, _LEAST_POWER)) * _PEAK, 1 / (1 + absolute(x) * 0.2316419)
    series = (((1.330274429 * t - 1.821255978) * t + 1.781477937) * t - 0.356563782) * t
    tail = density * t * (series + 0.319381530)
    return if_less(x, 0, tail, 1 - tail), density


@inline
def _logistic(x: Vector) -> tuple[Vector, Vector]:
    """(1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2, and its derivative."""
    odds = exp(maximum(absolute(x) * (1 + x * x * _CUBIC) * (-4 * _PEAK), _LEAST_POWER))
    large = 1 / (1 + odds)
    small = odds * large
    return if_less(x, 0, small, large), small * large * (1 + x * x * (3 * _CUBIC)) * (4 * _PEAK)


@Kernel
def _gelu(
    worker: int, workers: int, source: Array, by_tanh: bool, out: Array, slope: Array
) -> None:
    for start in range(worker * _BLOCK, len(source), workers * _BLOCK):
        for at in range(start, min(start + _BLOCK, len(source)), LANES):
            x = _read(source, at)
            share, density = _logistic(x) if by_tanh else _normal(x)
            _write(out, at, x * share)
            if len(slope):
                _write(slope, at, share + x * density)


@Kernel
def _drop(worker: int, workers: int, source: Array, rate: Any, seed: int, out: Array) -> None:
    for start in range(worker * _BLOCK, len(source), workers * _BLOCK):
        for at in range(start, min(start + _BLOCK, len(source)), LANES):
            _write(out, at, _read(source, at) * dropout_factor(rate, seed, start, at - start))


class _Gelu(torch.autograd.Function):
    """It keeps the derivative in place of the input, so the backward pass is one product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, by_tanh: bool) -> Tensor:
        out, slope = torch.empty_like(x), x.new_empty(x.shape if ctx.needs_input_grad[0] else 0)
        _gelu(x.numel() // LANES, x.view(-1), by_tanh, out.view(-1), slope.view(-1))
        ctx.save_for_backward(slope)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad * ctx.saved_tensors[0], None


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: Any, seed: int) -> Tensor:
        ctx.draw, out = (rate, seed), x.new_empty(x.shape)
        _drop(x.numel() // LANES, x.contiguous().view(-1), rate, seed, out.view(-1))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, *ctx.draw), None, None  # type: ignore[no-untyped-call]
