"""Reverse-mode differentiation of a graph."""

from collections.abc import Callable, Iterable, Sequence

from geoaft.kernels.tracing.graph import ZERO, Node, if_equal, if_less, in_order

_Parts = Iterable[tuple[Node, Node]]


def _select(choose: Callable[..., Node], g: Node, a: Node, b: Node, x: Node, y: Node) -> _Parts:
    return (x, choose(a, b, g, 0)), (y, choose(a, b, 0, g))


def _given(g: Node, _: Node, value: Node, *slopes: Node) -> _Parts:
    return ((slopes[n], g * slopes[n + 1] * slopes[n + 2]) for n in range(0, len(slopes), 3))


_RULES: dict[str, Callable[..., _Parts]] = {
    "add": lambda g, y, a, b: ((a, g), (b, g)),
    "subtract": lambda g, y, a, b: ((a, g), (b, -g)),
    "multiply": lambda g, y, a, b: (
        ((a, g * 2 * a),) if a is b else ((a, _scaled(g, b)), (b, g * a))
    ),
    "negative": lambda g, y, a: ((a, -g),),
    "inverse": lambda g, y, a: ((a, -g * y * y),),
    "sqrt": lambda g, y, a: ((a, g * 0.5 / y),),
    "abs": lambda g, y, a: ((a, if_less(a, 0, -g, if_equal(a, 0, 0, g))),),
    "maximum": lambda g, y, a, b: _select(if_less, g, a, b, b, a),
    "minimum": lambda g, y, a, b: _select(if_less, g, b, a, b, a),
    "if_less": lambda g, y, *args: _select(if_less, g, *args),
    "if_equal": lambda g, y, *args: _select(if_equal, g, *args),
    "with_slopes": _given,
}
"""From the gradient g of a result y, and y's arguments, to the part that each argument gets."""


def gradients(
    outputs: Sequence[Node], upstream: Sequence[Node], inputs: Iterable[Node]
) -> list[Node]:
    """The gradient of Σ upstream · outputs by each input. It is ZERO where there is none."""
    found: dict[Node, Node] = {}
    for y, g in zip(outputs, upstream, strict=True):
        if g is not ZERO:
            found[y] = found.get(y, ZERO) + g
    for node in reversed(in_order(outputs)):
        if node.args and node in found:
            for arg, part in _RULES[node.op](found[node], node, *node.args):
                found[arg] = _plus(found.get(arg, ZERO), part)
    return [found.get(node, ZERO) for node in inputs]


def _plus(a: Node, b: Node) -> Node:
    """g·x + g·y is g · (x + y), whose sum need not wait for g."""
    if a.op == b.op == "negative":
        return -_plus(a.args[0], b.args[0])
    if a.op == b.op == "multiply" and a.args[0] is b.args[0]:
        return a.args[0] * (a.args[1] + b.args[1])
    return a + b


def _scaled(g: Node, factor: Node) -> Node:
    """g · factor. A divisor is shared by a vector's coordinates, as is g's own first factor."""
    if g.op == "negative":
        return -_scaled(g.args[0], factor)
    if g.op == "multiply" and factor.op == "inverse":
        return g.args[0] * factor * g.args[1]
    return g * factor
