"""A score written once in torch, which runs as it is or is traced into a kernel.

A formula takes a query's point u, a key's point v and a head's parameters, and returns their
score. Each number lies along the last axis, and a single one has an axis of length 1. The axes
before are the caller's, and broadcast.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor

_MOST_INPUTS = 600  # a traced formula is unrolled, and a larger one takes too long to compile
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {}


class Formula:
    """Marks a function as a formula. It may use only what `tracing.symbols` offers."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function, self.name = function, f"{function.__module__}.{function.__qualname__}"
        _FUNCTIONS[self.name] = function

    def __call__(self, *arguments: object) -> Tensor:
        return self.function(*arguments)

    def of(self, *parameters: Tensor | None) -> Score:
        return Score((self,), parameters)

    def around(self, inner: Score, *parameters: Tensor | None) -> Score:
        """For a formula of (the inner formula, u, v, its own parameters, the inner one's)."""
        return Score((self, *inner.formulas), (*parameters, *inner.parameters))


class Score(NamedTuple):
    """Nested formulas, outermost first, and their parameters.

    A parameter's first axis is for heads. If it is shorter, neighbouring heads share a row.
    """

    formulas: tuple[Formula, ...]
    parameters: tuple[Tensor | None, ...]

    def plain(self, u: Tensor, v: Tensor) -> Tensor:
        """(batch, heads, tokens, m) twice → (batch, heads, queries, keys), by torch alone."""
        parameters = [None if p is None else _rows(p, u)[:, None, None] for p in self.parameters]
        function = _nested([formula.function for formula in self.formulas])
        return function(u.unsqueeze(3), v.unsqueeze(2), *parameters).squeeze(-1)

    def rows(self, like: Tensor) -> list[Tensor]:
        """Each parameter with a row for every head of `like`, in float32."""
        return [_rows(p, like, torch.float32) for p in self.parameters if p is not None]

    def can_compile(self, m: int) -> bool:
        sizes = [p.numel() // p.shape[0] for p in self.parameters if p is not None]
        return 2 * m + sum(sizes) <= _MOST_INPUTS

    def signature(self, query_size: int, key_size: int) -> str:
        """All that a kernel is compiled for. It is text so that a torch operator can take it."""
        shapes: list[tuple[int, ...]] = [(query_size,), (key_size,)]
        shapes += [(0,) if p is None else tuple(p.shape[1:]) or (1,) for p in self.parameters]
        sizes = ["x".join([str(int(size)) for size in shape]) for shape in shapes]
        return " ".join([formula.name for formula in self.formulas]) + ":" + " ".join(sizes)


def parse_signature(signature: str) -> tuple[Callable[..., Tensor], list[tuple[int, ...]]]:
    """The function, and the shape of each argument. One that is absent has no elements."""
    names, sizes = (part.split() for part in signature.split(":"))
    shapes = [tuple(map(int, size.split("x"))) for size in sizes]
    return _nested([_FUNCTIONS[name] for name in names]), shapes


def _nested(functions: Sequence[Callable[..., Tensor]]) -> Callable[..., Tensor]:
    return reduce(lambda inner, outer: partial(outer, inner), functions[::-1])


def for_heads(values: Tensor, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Parameters in the dtype of `like`, with a row for each of its heads, where heads share."""
    dtype, sharing = dtype or like.dtype, like.shape[1] // values.shape[0]
    values = values if values.dtype == dtype else values.to(dtype)
    return values if sharing == 1 else values.repeat_interleave(sharing, 0)


def _rows(parameter: Tensor, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return for_heads(parameter.unsqueeze(1) if parameter.dim() == 1 else parameter, like, dtype)
