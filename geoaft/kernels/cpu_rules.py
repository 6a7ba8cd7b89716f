"""Masks, causality, bias and dropout, for a vector of one query's keys."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from geoaft.kernels.context import Context
from geoaft.kernels.cpu_jit import Array, inline, rows_contiguous
from geoaft.kernels.cpu_simd import (
    LANES,
    Vector,
    any_positive,
    if_less,
    lane_numbers,
    load_first,
    splat,
    store,
    uniform,
)
from geoaft.kernels.cpu_tiles import padded

_ONE = np.float32(1)


class Rules(NamedTuple):
    """A `Context` for compiled code, where an absent mask or bias is an empty array."""

    mask: Array
    bias: Array
    scale: Any
    is_causal: bool
    dropout: Any
    seed: int
    keys: int


def rules_of(context: Context, shape: tuple[int, ...]) -> Rules:
    return Rules(
        _per_pair(context.mask, shape, torch.bool),
        _per_pair(context.bias, shape, torch.float32),
        np.float32(context.scale),
        bool(context.is_causal),
        np.float32(context.dropout),
        dropout_seed() if context.dropout else 0,
        shape[-1],
    )


def dropout_seed() -> int:
    return int(torch.randint(2**31, ()))


def _per_pair(tensor: Tensor | None, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    if tensor is None:
        return torch.empty(0, 0, 0, 0, dtype=dtype)
    return rows_contiguous(tensor.to(dtype).expand(-1, -1, -1, shape[-1])).expand(shape)


@inline
def _visible(rules: Rules, b: int, h: int, i: int, j: int) -> Vector:
    """1 in the lanes of the keys from j on that query i may attend to, and 0 in the others."""
    count = (min(rules.keys, i + 1) if rules.is_causal else rules.keys) - j
    if len(rules.mask):
        return load_first(rules.mask, (b, h, i, j), count)
    return if_less(lane_numbers(), count, 1, 0)


@inline
def span(
    rules: Rules, b: int, h: int, i: int, j0: int, used: int, one: Array, other: Array
) -> tuple[int, int]:
    """The columns of a tile's row between its padding. Outside them, two rows are cleared."""
    start, stop = 0, padded(used)
    while stop > start and not any_positive(_visible(rules, b, h, i, j0 + stop - LANES)):
        stop -= LANES
        store(one, (stop,), splat(0))
        store(other, (stop,), splat(0))
    while start < stop and not any_positive(_visible(rules, b, h, i, j0 + start)):
        store(one, (start,), splat(0))
        store(other, (start,), splat(0))
        start += LANES
    return start, stop


@inline
def score_of(rules: Rules, b: int, h: int, i: int, j: int, dot: Vector, term: Vector) -> Vector:
    score = dot * rules.scale - term
    if len(rules.bias):
        score += load_first(rules.bias, (b, h, i, j), rules.keys - j)
    return if_less(0, _visible(rules, b, h, i, j), score, -np.inf)


@inline
def kept(rules: Rules, row: int, j: int) -> Vector:
    """Dropout's factor for a row's keys from j on. `row` numbers the queries of all heads."""
    return dropout_factor(rules.dropout, rules.seed, row, j)


@inline
def dropout_factor(rate: Any, seed: int, row: int, j: int) -> Vector:
    """0 or 1 / (1 − rate), for a row's columns from j on."""
    if not rate:
        return splat(1)
    key = (seed + row) * 0x2545F4914F6CDD1D >> 32
    return if_less(uniform(key, j), rate, 0, _ONE / (_ONE - rate))
