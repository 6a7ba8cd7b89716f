"""What the sweep is given, and how it reads and writes the rows that this points to."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from geoaft.kernels.cpu.jit import compiled, floats, run
from geoaft.kernels.cpu.machine_code import FLOAT_BYTES
from geoaft.kernels.cpu.workspace import ROOM

ROW = ROOM * FLOAT_BYTES
"""Bytes, as are all addresses and strides."""
ONE, SET, ADD = np.float32(1), np.int64(0), np.int64(1)


class View(NamedTuple):
    """A tensor (batch, heads, rows, ·) with a contiguous last axis. An absent one is at 0."""

    address: int = 0
    batch: int = 0
    head: int = 0
    row: int = 0
    group: int = 1
    """How many of the queries' heads share one of these."""

    @classmethod
    def of(cls, tensor: Tensor | None, heads: int) -> View:
        if tensor is None or not tensor.numel():
            return ABSENT
        if not tensor.is_cpu:
            raise ValueError(
                f"the queries are on the CPU, but another tensor is on {tensor.device}"
            )
        size, (batch, head, row, _) = tensor.element_size(), tensor.stride()
        group = heads // tensor.shape[1]
        return cls(tensor.data_ptr(), batch * size, head * size, row * size, group)


ABSENT = View()


class Side(NamedTuple):
    """How the queries, or the keys, get their features."""

    source: View
    gradient: View
    width: int
    """Of the source."""
    m: int
    map_offset: int
    """Within a head's parameters."""
    features: int
    features_backward: int
    point_gradients: int
    """This and the next are rows of a block."""
    end: int


class Attention(NamedTuple):
    """With a `d` of 0 there is none, and the plan is for scores alone."""

    d: int = 0
    width: int = 0
    scale: float = 0.0
    is_causal: int = 0
    dropout: float = 0.0
    seed: int = 0
    q: View = ABSENT
    k: View = ABSENT
    values: View = ABSENT
    mask: View = ABSENT
    bias: View = ABSENT
    softmax: View = ABSENT
    q_grad: View = ABSENT
    k_grad: View = ABSENT
    values_grad: View = ABSENT


class Code(NamedTuple):
    """The addresses of machine code, and the widths that it was compiled for."""

    pairs: int
    exponentiate: int
    product: int
    transpose: int
    lanes: int
    step: int
    """The most keys that a loop over pairs takes at once."""
    height: int
    """And the most queries."""


class Plan(NamedTuple):
    batch: int
    heads: int
    queries: int
    keys: int
    attention: Attention
    query_side: Side
    key_side: Side
    keys_are_source: int
    is_backward: int
    out: View
    out_grad: View
    parameters: View
    parameters_grad: View
    scalars_offset: int
    """Where the score's own parameters begin."""
    code: Code
    scratch: int
    scratch_size: int
    """For each worker."""
    column_rows: int
    """The most that a transposed block of q, k or a source has."""


@compiled
def at(view: View, head: tuple[int, int], row: int) -> int:
    return view.address + head[0] * view.batch + head[1] // view.group * view.head + row * view.row


@compiled
def padded(count: int, step: int) -> int:
    return (count + step - 1) // step * step


@compiled
def clear(address: int, stride: int, rows: int, columns: int) -> None:
    for row in range(rows):
        numbers = floats(address + row * stride)
        for j in range(columns):
            numbers[j] = 0


@compiled
def copy(target: int, source: int, count: int) -> None:
    to, numbers = floats(target), floats(source)
    for j in range(count):
        to[j] = numbers[j]


@compiled
def to_columns(
    plan: Plan, target: int, source: int, stride: int, size: tuple[int, int, int]
) -> None:
    """Transpose (tokens, width) into the workspace, with zeros up to the third size."""
    run(plan.code.transpose, (target, ROW, source, stride, size[0], size[1], size[2]))


@compiled
def multiply(
    plan: Plan,
    c: tuple[int, int],
    adds: int,
    a: tuple[int, int, int],
    b: tuple[int, int],
    sizes: tuple[int, int, int],
    factor: float,
) -> None:
    """c = factor · a @ b, or c +=. Each is an address and strides. Sizes: rows, depth, columns."""
    run(plan.code.product, (*c, adds, *a, *b, *sizes, factor))
