"""Graphs of operations on single numbers. Equal expressions are one node."""

import operator
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

_FOLDS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "inverse": lambda x: 1 / x,
}


class Node:
    """An operation on `args`. An "input" or a "constant" has a `label` in their place."""

    def __init__(self, op: str, args: tuple[Node, ...], label: Any) -> None:
        self.op, self.args, self.label = op, args, label

    def __add__(self, other: Value) -> Node:
        return apply("add", self, other)

    def __sub__(self, other: Value) -> Node:
        return apply("subtract", self, other)

    def __rsub__(self, other: float) -> Node:
        return apply("subtract", other, self)

    def __mul__(self, other: Value) -> Node:
        return apply("multiply", self, other)

    def __truediv__(self, other: Value) -> Node:
        """By the inverse, which many quotients may share."""
        return self * apply("inverse", other)

    def __rtruediv__(self, other: float) -> Node:
        return apply("inverse", self) * other

    def __neg__(self) -> Node:
        return apply("negative", self)

    def __abs__(self) -> Node:
        return apply("abs", self)

    __radd__, __rmul__ = __add__, __mul__


Value = Node | float
_nodes: dict[Hashable, Node] = {}


def _node(op: str, args: tuple[Node, ...], label: Hashable) -> Node:
    """`setdefault` is atomic, so threads that trace at once get the same node."""
    return _nodes.setdefault((op, args, label), Node(op, args, label))


def leaf(label: Hashable) -> Node:
    return _node("input", (), label)


def as_node(value: Value) -> Node:
    return value if isinstance(value, Node) else _node("constant", (), float(value))


ZERO, ONE = as_node(0), as_node(1)


def apply(op: str, *values: Value) -> Node:
    args = tuple(map(as_node, values))
    if op in _FOLDS and all(arg.op == "constant" for arg in args):
        return as_node(_FOLDS[op](*(arg.label for arg in args)))
    return _simplified(op, args[0], args[-1]) or _node(op, args, None)


def _simplified(op: str, a: Node, b: Node) -> Node | None:
    """Signs move outwards, until a sum absorbs them."""
    if op == "negative" and a.op == "negative":
        return a.args[0]
    if op == "subtract" and b.op == "negative":
        return a + b.args[0]
    for one, other in ((a, b), (b, a)):
        if (op == "add" and one is ZERO) or (op == "multiply" and one is ONE):
            return other
        if op == "add" and one.op == "negative":
            return other - one.args[0]
        if op == "multiply" and one.op == "negative":
            return -(one.args[0] * other)
    return None


maximum, minimum = partial(apply, "maximum"), partial(apply, "minimum")
"""Each keeps a NaN in its first argument."""
if_less, if_equal = partial(apply, "if_less"), partial(apply, "if_equal")
"""if_less(a, b, x, y) is x where a < b, and y elsewhere."""


def with_slopes(value: Node, *slopes: tuple[Node, Value, Value]) -> Node:
    """`value`, whose derivative by each x of (x, a, b) is a · b, and by anything else 0.

    Put in `a` what the terms of a sum have in common, so that it is multiplied once.
    """
    return apply("with_slopes", value, *(part for slope in slopes for part in slope))


def in_order(outputs: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes that `outputs` need beyond the known, each just after its arguments."""
    done: dict[Node, None] = {}
    stack = [node for node in outputs if node not in known][::-1]
    while stack:
        if waiting := [arg for arg in stack[-1].args if arg not in done and arg not in known]:
            stack += waiting[::-1]
        else:
            done[stack.pop()] = None
    return list(done)


def rewritten(
    outputs: Iterable[Node],
    nodes: Mapping[Node, Node] | None = None,
    ops: Mapping[str, Callable[..., Node]] | None = None,
) -> list[Node]:
    """`outputs`, with these nodes replaced, and these operations expanded."""
    outputs, new = list(outputs), dict(nodes or {})
    for node in in_order(outputs, new):
        build = (ops or {}).get(node.op) or partial(apply, node.op)
        new[node] = build(*(new[arg] for arg in node.args)) if node.args else node
    return [new[node] for node in outputs]


def values_only(outputs: Iterable[Node]) -> list[Node]:
    """`outputs` without the slopes that only differentiation reads."""
    return rewritten(outputs, ops={"with_slopes": lambda value, *_: value})
