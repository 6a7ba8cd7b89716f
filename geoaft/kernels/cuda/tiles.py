"""What the Triton kernels are given, and how they read and write a tile of it.

`head` is always a pair (batch index, head index). Token indices are a column (rows, 1) or a row
(1, columns), so the same code serves a tile of queries × keys and one of keys × queries.
`lengths` is (queries, keys), and `plan` is a `Plan`.
"""

# `triton.jit` is untyped, and Triton grows tuples from () where Python would use lists.
# mypy: disable-error-code="untyped-decorator, assignment"

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}
"""Of every launch."""
GROUP = tl.constexpr(16)
"""How many columns of points or features go in one tile."""
THREADS_A_ROW = tl.constexpr(4)
_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
_BITS_OF_ONE = tl.constexpr(0x3F800000)


class View(NamedTuple):
    """A tensor (batch, heads, rows, columns) and its strides."""

    data: Tensor
    batch: int
    head: int
    row: int
    column: int
    group: int
    """How many of the queries' heads share one of these."""


class Side(NamedTuple):
    """The queries' (q, features, the output or its gradient), or the keys' (k, features, values).

    A side's gradients have the same form, with None for each that is not wanted.
    """

    wide: View | None
    features: View | None
    payload: View | None
    tokens: int


class Rules(NamedTuple):
    """A `Context` for compiled code. `seed` is None without dropout."""

    mask: View | None
    bias: View | None
    seed: Tensor | None
    scale: float
    dropout: float
    heads: int


@dataclass(frozen=True, eq=False)
class Plan:
    """What a kernel is compiled for."""

    d: tl.constexpr
    d_padded: tl.constexpr
    width: tl.constexpr  # of the values
    width_padded: tl.constexpr
    query_features: tl.constexpr
    key_features: tl.constexpr
    is_product: tl.constexpr  # whether the score is the dot product of features in bfloat16
    rows: tl.constexpr  # the tokens that a program owns
    columns: tl.constexpr  # the tokens of the other side that it meets in one step
    is_causal: tl.constexpr
    mask_has_rows: tl.constexpr  # False if all queries share one row, as with padding
    bias_has_rows: tl.constexpr
    precision: tl.constexpr  # of float32 products


@cache
def constant(kind: type, *fields: object) -> object:
    """One object for equal fields, as Triton is slow to look up a kernel by many constants."""
    return kind(*map(tl.constexpr, fields))


@triton.jit
def locate(
    tokens: tl.tensor, heads: tl.tensor, rows: tl.constexpr, last_first: tl.constexpr
) -> tuple[tl.tuple, tl.tensor, tl.tensor]:
    """This program's head, that head's number in the whole batch, and its first token.

    The grid has one axis, as the other two hold only 65,535 programs.
    """
    tiles = tl.cdiv(tokens, rows)
    job, tile = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles
    if last_first:
        tile = tiles - 1 - tile
    return (job // heads, job % heads), job, tile * rows


@triton.jit
def address(view: View, head: tl.tuple, rows: tl.tensor, columns: tl.tensor) -> tl.tensor:
    """Every offset has 64 bits: one head's mask alone may pass 2^31 elements."""
    start = view.data + head[0] * view.batch + head[1] // view.group * view.head
    return start + rows.to(tl.int64) * view.row + columns.to(tl.int64) * view.column


@triton.jit
def load_rows(
    view: View, head: tl.tuple, rows: tl.tensor, tokens: tl.tensor, width: int, padded: tl.constexpr
) -> tl.tensor:
    """(rows, padded), with zeros past the last token and past the width."""
    columns = tl.arange(0, padded)[None, :]
    return tl.load(address(view, head, rows, columns), (rows < tokens) & (columns < width), 0.0)


@triton.jit
def store_rows(
    view: View, head: tl.tuple, rows: tl.tensor, tokens: tl.tensor, width: int, tile: tl.tensor
) -> None:
    columns = tl.arange(0, tile.shape[1])[None, :]
    tl.store(address(view, head, rows, columns), tile, (rows < tokens) & (columns < width))


@triton.jit
def load_features(view: View, head: tl.tuple, index: tl.tensor, count: tl.constexpr) -> tl.tuple:
    """Each is shaped like `index`. Features have room for whole tiles."""
    features = ()
    for n in tl.static_range(count):
        features += (tl.load(address(view, head, index, tl.full((), n, tl.int64))),)
    return features


@triton.jit
def store_features(view: View, head: tl.tuple, index: tl.tensor, features: tl.tuple) -> None:
    """A group at a time. Triton 3.6 fails to compile a store for each, after a long formula."""
    for first in tl.static_range(0, len(features), GROUP):
        columns = first + tl.arange(0, GROUP)[None, :]
        tile = side_by_side(features, first, index.shape[0])
        tl.store(address(view, head, index, columns), tile, columns < len(features))


@triton.jit
def side_by_side(columns: tl.tuple, first: tl.constexpr, rows: tl.constexpr) -> tl.tensor:
    """(rows, GROUP), of the columns from `first` on, and then zeros."""
    tile, places = tl.zeros((rows, GROUP), tl.float32), tl.arange(0, GROUP)[None, :]
    for n in tl.static_range(first, min(first + GROUP, len(columns))):
        tile = tl.where(places == n - first, columns[n], tile)
    return tile


@triton.jit
def _load_pairs(
    view: View,
    has_rows: tl.constexpr,
    head: tl.tuple,
    i: tl.tensor,
    j: tl.tensor,
    lengths: tl.tuple,
) -> tl.tensor:
    if not has_rows:
        i = tl.zeros((1, 1), tl.int32)
    return tl.load(address(view, head, i, j), (i < lengths[0]) & (j < lengths[1]), 0)


@triton.jit
def pair_scores(
    dots: tl.tensor,
    term: tl.tensor,
    rules: Rules,
    head: tl.tuple,
    i: tl.tensor,
    j: tl.tensor,
    lengths: tl.tuple,
    plan: tl.constexpr,
) -> tl.tensor:
    """The scores of queries i and keys j, with −inf where i may not attend to j."""
    scores = dots * rules.scale + term
    if rules.bias is not None:
        scores += _load_pairs(rules.bias, plan.bias_has_rows, head, i, j, lengths).to(tl.float32)
    visible = (i < lengths[0]) & (j < lengths[1])
    if plan.is_causal:
        visible = visible & (j <= i)
    if rules.mask is not None:
        visible = visible & _load_pairs(rules.mask, plan.mask_has_rows, head, i, j, lengths)
    return tl.where(visible, scores, float("-inf"))


@triton.jit
def dropout_keys(rules: Rules, job: tl.tensor) -> tl.tuple:
    """Two random words for one head. Philox is too slow to run for every pair."""
    keys = ()
    if rules.seed is not None:
        first, second, _, _ = tl.randint4x(tl.load(rules.seed), job.to(tl.int32))
        keys = (first.to(tl.uint32), second.to(tl.uint32))
    return keys


@triton.jit
def kept(rules: Rules, keys: tl.tuple, i: tl.tensor, j: tl.tensor) -> tl.tensor:
    """Dropout's factor. It depends on the pair alone, so tiles of any shape redraw the same."""
    bits = _scramble(_scramble(keys[0] + i.to(tl.uint32)) + (keys[1] ^ j.to(tl.uint32)))
    uniform = (bits >> 9 | _BITS_OF_ONE).to(tl.float32, bitcast=True) - 1
    return tl.where(uniform < rules.dropout, 0.0, 1 / (1 - rules.dropout))


@triton.jit
def _scramble(x: tl.tensor) -> tl.tensor:
    """MurmurHash3's finaliser: each bit of x flips about half of the result's."""
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


@triton.jit
def laid_out(x: tl.tensor, like: tl.tensor) -> tl.tensor:
    """x, spread over threads as `like` is. The move itself assembles to nothing.

    Triton otherwise gives a formula a layout of its own, and sends each gradient through shared
    memory to meet the tensor cores' results.
    """
    if not _INTERPRETED:
        x = tl.inline_asm_elementwise(
            "mov.b32 $0, $1;", "=f,f,f", [x, like], tl.float32, is_pure=True, pack=1
        )
    return x


@triton.jit
def own_sums(x: tl.tensor) -> tl.tensor:
    """(rows, THREADS_A_ROW): what each thread holds of a row, added with no exchange between them.

    Tensor cores give each thread two neighbouring columns in every eight.
    """
    return tl.sum(tl.sum(tl.reshape(x, (x.shape[0], x.shape[1] // 8, THREADS_A_ROW, 2)), 3), 1)


@triton.jit
def rounded(x: tl.tensor) -> tl.tensor:
    return tl.cast(x, tl.bfloat16).to(tl.float32)


@triton.jit
def rough_log2(x: tl.tensor) -> tl.tensor:
    """One instruction on a GPU, where `tl.log2` is a polynomial. (`tl.exp2` already is one.)"""
    if _INTERPRETED:
        log = tl.log2(x)
    else:
        log = tl.inline_asm_elementwise(
            "lg2.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, is_pure=True, pack=1
        )
    return log
