"""Compiles a graph into a loop over the rows and columns of a tile."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

from geoaft.kernels.context import LANES
from geoaft.kernels.cpu.bit_functions import EXPANSIONS
from geoaft.kernels.cpu.machine_code import FLOAT, FLOAT_BYTES, INDEX, INTEGERS, VECTOR, Function
from geoaft.kernels.tracing.graph import Node, in_order, leaf, rewritten, values_only


class Slot(NamedTuple):
    """Where a pair's number lies in one of a loop's three arrays, counted in floats."""

    array: int
    offset: int
    per_row: int = 0
    per_column: int = 0  # 0 or 1

    @property
    def value(self) -> Node:
        return leaf(self)


class Output(NamedTuple):
    slot: Slot
    node: Node
    how: Literal["set", "add", "maximum"] = "set"
    """How it meets what the slot holds. Pairs that share a slot are combined in this way too."""


def compile_loop(outputs: Sequence[Output], height: int = 1, width: int = 1) -> int:
    """The address of a function of (rows, columns, three arrays). Inputs are slots' values.

    Each turn takes `height` rows of `width` vectors, so the arrays need room for whole turns. A
    turn's copies of an operation stand side by side, where the processor can overlap them.
    """
    f = Function(*[INDEX] * 5)
    rows, columns, *arrays = f.arguments
    nodes = rewritten(values_only(output.node for output in outputs), ops=EXPANSIONS)
    outputs = [output._replace(node=node) for output, node in zip(outputs, nodes, strict=True)]
    of_rows = [output for output in outputs if not output.slot.per_column]
    places = [(r, c * LANES) for r in range(height) for c in range(width)]

    def address(slot: Slot, i: Any, j: Any, place: tuple[int, int]) -> Any:
        start = f.moved(arrays[slot.array], i, slot.per_row * FLOAT_BYTES)
        start = f.moved(start, j, slot.per_column * FLOAT_BYTES)
        return f.moved(start, _offset(slot, place), FLOAT_BYTES)

    def turn(i: Any, j: Any, *totals: Any) -> list[Any]:
        def read(slot: Slot, place: tuple[int, int]) -> Any:
            at = address(slot, i, j, place)
            return f.load(at) if slot.per_column else f.splat(f.load(at, FLOAT))

        values, following = _Values(f, places, read), iter(totals)
        updated = []
        for slot, node, how in outputs:
            if not slot.per_column:
                for r in range(height):
                    in_row = range(r * width, (r + 1) * width)
                    updated.append(values.combined(how, next(following), node, in_row))
                continue
            for offset, place in {_offset(slot, place): place for place in places}.items():
                sharing = [n for n, other in enumerate(places) if _offset(slot, other) == offset]
                values.need(node)
                at = address(slot, i, j, place)
                old = None if how == "set" else f.load(at)
                f.store(at, values.combined(how, old, node, sharing))
        return updated

    def band(i: Any) -> None:
        starts = [VECTOR(0.0 if how == "add" else float("-inf")) for *_, how in of_rows]
        state = [start for start in starts for _ in range(height)]
        totals = iter(f.loop(INDEX(0), columns, width * LANES, partial(turn, i), state))
        for slot, _, how in of_rows:
            for r in range(height):
                at, total = address(slot, i, INDEX(0), (r, 0)), _across(f, how, next(totals))
                total = _instruction(f, how, f.splat(f.load(at, FLOAT)), total)
                f.store(at, f.builder.extract_element(total, INDEX(0)))

    f.loop(INDEX(0), rows, height, band)
    return f.compile()


def _offset(slot: Slot, place: tuple[int, int]) -> int:
    return slot.offset + place[0] * slot.per_row + place[1] * slot.per_column


class _Values:
    """Each node's vector at every place of a turn."""

    def __init__(
        self, f: Function, places: list[tuple[int, int]], read: Callable[..., Any]
    ) -> None:
        self.f, self.places, self.read = f, places, read
        self.known: dict[Node, list[Any]] = {}

    def need(self, wanted: Node) -> None:
        for node in in_order([wanted], self.known):
            if node.op == "input":
                found = {_offset(node.label, place): place for place in self.places}
                found = {offset: self.read(node.label, place) for offset, place in found.items()}
                self.known[node] = [found[_offset(node.label, place)] for place in self.places]
            elif node.op == "constant":
                self.known[node] = [VECTOR(node.label)] * len(self.places)
            else:
                op, args = _fused(node)
                columns = zip(*(self.known[arg] for arg in args), strict=True)
                self.known[node] = [_instruction(self.f, op, *vectors) for vectors in columns]

    def combined(self, how: str, old: Any, node: Node, places: Sequence[int]) -> Any:
        """`old`, with the node's values at these places set in it, added, or maximised."""
        self.need(node)
        if how == "set":
            return self.known[node][places[0]]
        if how == "add" and node.op == "negative":
            how, node = "subtract", node.args[0]
        if how == "add" and node.op == "multiply":
            a, b = (self.known[arg] for arg in node.args)
            return reduce(lambda x, n: self.f.builtin("fmuladd", a[n], b[n], x), places, old)
        return reduce(lambda x, n: _instruction(self.f, how, x, self.known[node][n]), places, old)


def _fused(node: Node) -> tuple[str, tuple[Node, ...]]:
    """Left to itself, LLVM would round a score one way forward and another way backward."""
    if node.op == "add":
        for product, other in (node.args[::-1], node.args):
            if product.op == "multiply":
                return "fmuladd", (*product.args, other)
    return node.op, node.args


def _across(f: Function, how: str, vector: Any) -> Any:
    """Every lane gets the sum, or the maximum, of them all."""
    half = LANES
    while half := half // 2:
        swapped = f.shuffle(vector, vector, [n ^ half for n in range(LANES)])
        vector = _instruction(f, how, vector, swapped)
    return vector


_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "negative": "fneg"}
_BUILTINS = {"abs": "fabs", "sqrt": "sqrt", "fmuladd": "fmuladd"}


def _instruction(f: Function, op: str, *x: Any) -> Any:
    """A vector is always typed as floats. Operations named `bits.` read its bits as integers."""
    builder = f.builder
    if op in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[op])(*x)
    if op in _BUILTINS:
        return f.builtin(_BUILTINS[op], *x)
    if op == "inverse":
        return builder.fdiv(VECTOR(1.0), *x)
    if op in ("maximum", "minimum"):
        return _instruction(f, "if_less", *(x if op == "maximum" else x[::-1]), x[1], x[0])
    if op in ("if_less", "if_equal"):
        return builder.select(
            builder.fcmp_ordered("<" if op == "if_less" else "==", *x[:2]), *x[2:]
        )
    if op == "to_integer":
        return builder.bitcast(builder.fptosi(*x, INTEGERS), VECTOR)
    integers = [builder.bitcast(vector, INTEGERS) for vector in x]
    if op == "from_integer":
        return builder.sitofp(*integers, VECTOR)
    return builder.bitcast(getattr(builder, op.removeprefix("bits."))(*integers), VECTOR)
