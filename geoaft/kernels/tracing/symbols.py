"""An array of nodes that a formula can use as it does a tensor.

It has only the methods that the built-in formulas call. Axes are counted from the last.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from geoaft.kernels.tracing import functions, graph

_RUN = 8  # a longer sum is cut into runs, which need not wait for each other


def _each(function: Callable[..., Any], *values: Any) -> Symbols:
    arrays = (value.items if isinstance(value, Symbols) else value for value in values)
    return Symbols(np.frompyfunc(function, len(values), 1)(*arrays))


def _method(function: Callable[..., Any]) -> Callable[..., Symbols]:
    return lambda *values: _each(function, *values)


def _reduction(function: Callable[..., Any]) -> Callable[..., Symbols]:
    def method(self: Symbols, dim: int, keepdim: bool = False) -> Symbols:
        parts, combine = np.split(self.items, self.shape[dim], dim), np.frompyfunc(function, 2, 1)
        runs = [reduce(combine, parts[n : n + _RUN]) for n in range(0, len(parts), _RUN)]
        found = reduce(combine, runs)
        return Symbols(found if keepdim else found.squeeze(dim))

    return method


class Symbols:
    """A comparison's items are functions that choose between two nodes."""

    def __init__(self, items: Any) -> None:
        self.items, self.shape = items, items.shape

    __add__ = __radd__ = _method(operator.add)
    __mul__ = __rmul__ = _method(operator.mul)
    __sub__, __rsub__ = _method(operator.sub), _method(lambda a, b: b - a)
    __truediv__, __rtruediv__ = _method(operator.truediv), _method(lambda a, b: b / a)
    __neg__, abs, square = _method(operator.neg), _method(operator.abs), _method(lambda x: x * x)
    __gt__ = _method(lambda a, b: lambda x, y: graph.if_less(b, a, x, y))
    __ge__ = _method(lambda a, b: lambda x, y: graph.if_less(a, b, y, x))
    eq = _method(lambda a, b: lambda x, y: graph.if_equal(a, b, x, y))
    where = _method(lambda x, choose, y: choose(x, y))
    masked_fill = _method(lambda x, choose, y: choose(y, x))
    detach = _method(graph.with_slopes)
    sqrt, rsqrt = _method(functions.sqrt), _method(lambda x: 1 / functions.sqrt(x))
    exp, expm1, tanh = _method(functions.exp), _method(functions.expm1), _method(functions.tanh)
    log, log1p, pow = _method(functions.log), _method(functions.log1p), _method(functions.power)
    sin, cos, atan2 = _method(functions.sin), _method(functions.cos), _method(functions.atan2)
    power_of_share = _method(functions.power_of_share)
    sum, amax = _reduction(operator.add), _reduction(graph.maximum)

    def clamp(self, min: float | None = None, max: float | None = None) -> Symbols:
        raised = self if min is None else _each(graph.maximum, self, min)
        return raised if max is None else _each(graph.minimum, raised, max)

    def softmax(self, dim: int) -> Symbols:
        shares: Symbols = (self - self.detach().amax(dim, True)).exp()
        return shares / shares.sum(dim, True)

    def __getitem__(self, index: Any) -> Symbols:
        return Symbols(self.items[index])

    def tensor_split(self, parts: int, dim: int) -> list[Symbols]:
        return [Symbols(part) for part in np.array_split(self.items, parts, dim)]

    @staticmethod
    def cat(parts: Sequence[Symbols], dim: int) -> Symbols:
        return Symbols(np.concatenate([part.items for part in parts], dim))

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        return getattr(cls, function.__name__)(*args, **kwargs or {})
