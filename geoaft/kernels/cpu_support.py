"""A tiny kernel that uses each private part of numba that the real ones do."""

from typing import NamedTuple

import torch

from geoaft.kernels.cpu_jit import Array, Kernel, inline, subroutine
from geoaft.kernels.cpu_simd import (
    LANES,
    load,
    load_first,
    prefetch,
    sqrt,
    store,
    store_first,
    total,
)


class _Rows(NamedTuple):
    source: Array
    target: Array


@inline
def _square(rows: _Rows) -> None:
    prefetch(rows.source, (0,))
    values = load_first(rows.source, (0,), LANES)
    store(rows.target, (0,), values * values)


@subroutine
def _sum_roots(row: Array) -> None:
    store_first(row, (0,), LANES, sqrt(load(row, (0,))))
    row[0] = total(load(row, (0,)))


@Kernel
def _sum_of_sizes(worker: int, workers: int, rows: _Rows) -> None:
    _square(rows)
    _sum_roots(rows.target)


def check_numba() -> None:
    """Raise, with whatever error numba gives, if the kernels cannot be built."""
    from geoaft.kernels import cpu_attention, cpu_distance  # noqa: F401

    rows = _Rows(*torch.full((2, LANES), 3.0, dtype=torch.float32, device="cpu"))
    _sum_of_sizes(0, rows)
    if rows.target[0] != 3 * LANES:
        raise ArithmeticError("a test kernel gave a wrong result")
