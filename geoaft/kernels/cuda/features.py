"""The Triton kernel from tokens to their features, and back. It serves queries and keys at once.

`parameters` is contiguous, as (heads, ·). A program has the same tile of tokens on both sides.
`sizes` is a `Sizes`.
"""

# `triton.jit` is untyped, and Triton grows tuples from () where Python would use lists.
# mypy: disable-error-code="untyped-decorator, assignment"

from dataclasses import dataclass
from typing import NamedTuple

import triton
import triton.language as tl

from geoaft.kernels.cuda.tiles import (
    GROUP,
    View,
    address,
    load_rows,
    locate,
    side_by_side,
    store_features,
    store_rows,
)


class Source(NamedTuple):
    """One side's tensors. `features` holds their gradients in the backward pass."""

    tokens: View
    features: View
    gradient: View | None
    count: int
    room: int  # for features: the count, rounded up to the sweeps' tiles


@dataclass(frozen=True, eq=False)
class Sizes:
    """One side's."""

    width: tl.constexpr
    width_padded: tl.constexpr
    m: tl.constexpr
    features: tl.constexpr
    map_offset: tl.constexpr
    adds: tl.constexpr  # whether the gradient already holds attention's part


@triton.jit
def over_tokens(
    queries: Source,
    keys: Source,
    parameters: tl.tensor,
    heads: tl.tensor,
    longest: tl.tensor,
    query_sizes: tl.constexpr,
    key_sizes: tl.constexpr,
    query_function: tl.constexpr,
    key_function: tl.constexpr,
    first_scalar: tl.constexpr,
    size: tl.constexpr,
    rows: tl.constexpr,
    parts: tl.tensor,
) -> None:
    """Find the features. Past the last token they are the origin's, so every score is finite.

    With `parts`, finish the tokens' gradients instead. Each program puts a row of the parameters'
    in it.
    """
    queries, keys = queries, keys  # else Triton 3.6 loses constants in nested tuples
    head, _, first = locate(longest, heads, rows, False)
    parameters += head[1] * size
    index = first + tl.arange(0, rows)[:, None]
    scalars = _scalars(parameters, first_scalar, size)
    if parts is None:
        if first < queries.room:
            _find(queries, query_sizes, query_function, head, index, parameters, scalars)
        if first < keys.room:
            _find(keys, key_sizes, key_function, head, index, parameters, scalars)
    else:
        row = parts + tl.program_id(0).to(tl.int64) * size
        one = _back(queries, query_sizes, query_function, head, index, parameters, scalars, row)
        other = _back(keys, key_sizes, key_function, head, index, parameters, scalars, row)
        for n in tl.static_range(size - first_scalar):
            tl.store(row + first_scalar + n, one[n] + other[n])


@triton.jit
def _scalars(parameters: tl.tensor, first: tl.constexpr, size: tl.constexpr) -> tl.tuple:
    scalars = ()
    for n in tl.static_range(first, size):
        scalars += (tl.load(parameters + n),)
    return scalars


@triton.jit
def _map_rows(
    start: tl.tensor, sizes: tl.constexpr, first: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A group's addresses as (group, padded width), and which of them exist."""
    rows, columns = first + tl.arange(0, GROUP)[:, None], tl.arange(0, sizes.width_padded)[None, :]
    exists = (rows < sizes.m) & (columns < sizes.width)
    return start + sizes.map_offset + rows * sizes.width + columns, exists


@triton.jit
def _times(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.dot(a, b, input_precision="tf32x3")


@triton.jit
def _project(
    side: Source, sizes: tl.constexpr, head: tl.tuple, index: tl.tensor, parameters: tl.tensor
) -> tuple[tl.tensor, tl.tuple]:
    x = load_rows(side.tokens, head, index, side.count, sizes.width, sizes.width_padded)
    x, points, places = x.to(tl.float32), (), tl.arange(0, GROUP)[None, :]
    for first in tl.static_range(0, sizes.m, GROUP):
        rows, exists = _map_rows(parameters, sizes, first)
        group = _times(x, tl.trans(tl.load(rows, exists, 0.0)))
        for r in tl.static_range(min(GROUP, sizes.m - first)):
            points += (tl.sum(tl.where(places == r, group, 0.0), 1)[:, None],)
    return x, points


@triton.jit
def _find(
    side: Source,
    sizes: tl.constexpr,
    function: tl.constexpr,
    head: tl.tuple,
    index: tl.tensor,
    parameters: tl.tensor,
    scalars: tl.tuple,
) -> None:
    _, points = _project(side, sizes, head, index, parameters)
    store_features(side.features, head, index, function(points, scalars))


@triton.jit
def _back(
    side: Source,
    sizes: tl.constexpr,
    function: tl.constexpr,
    head: tl.tuple,
    index: tl.tensor,
    parameters: tl.tensor,
    scalars: tl.tuple,
    parts: tl.tensor,
) -> tl.tuple:
    """Return the scalars' gradients."""
    x, points = _project(side, sizes, head, index, parameters)
    upstream = ()
    for n in tl.static_range(sizes.features):
        at = address(side.features, head, index, tl.full((), n, tl.int64))
        upstream += (tl.load(at, index < side.count, 0.0),)
    of_points, of_scalars = function(points, scalars, upstream)
    gradient = tl.zeros_like(x)
    for first in tl.static_range(0, sizes.m, GROUP):
        group = side_by_side(of_points, first, x.shape[0])
        rows, exists = _map_rows(parameters, sizes, first)
        gradient += _times(group, tl.load(rows, exists, 0.0))
        tl.store(_map_rows(parts, sizes, first)[0], _times(tl.trans(group), x), exists)
    if side.gradient is not None:
        if sizes.adds:
            gradient += load_rows(
                side.gradient, head, index, side.count, sizes.width, sizes.width_padded
            )
        store_rows(side.gradient, head, index, side.count, sizes.width, gradient)
    return of_scalars
