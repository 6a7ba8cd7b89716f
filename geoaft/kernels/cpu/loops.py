"""Compiles a graph into a loop over the rows and columns of a tile."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any

from geoaft.kernels.context import LANES
from geoaft.kernels.cpu.bit_functions import EXPANSIONS
from geoaft.kernels.cpu.machine_code import FLOAT, FLOAT_BYTES, INDEX, INTEGERS, VECTOR, Function
from geoaft.kernels.cpu.phases import SCRATCH, Output, Slot, in_phases, with_nodes
from geoaft.kernels.tracing.graph import Node, apply, in_order, rewritten, values_only

_SCRATCH_VECTORS = 320  # a third of the first cache
Place = tuple[int, int]
"""A vector's row and first column within a turn."""


def compile_loop(outputs: list[Output], height: int = 1, width: int = 1) -> int:
    """The address of a function of (rows, columns, three arrays). Inputs are slots' values.

    Each turn takes `height` rows of `width` vectors, so the arrays need room for whole turns. An
    output may overwrite an input that no later output reads.
    """
    outputs = _expanded(with_nodes(outputs, values_only(output.node for output in outputs)), {})
    step, handed_on = width * LANES, sum(map(len, in_phases(outputs, 1, 1)[:-1]))
    chunk = step * max(1, _SCRATCH_VECTORS // max(1, handed_on * height * width))
    phases = [_expanded(phase, EXPANSIONS) for phase in in_phases(outputs, height, chunk)]
    of_rows = [output for output in phases[-1] if not output.slot.per_column]
    f, zero = Function(*[INDEX] * 5), INDEX(0)
    rows, columns, *arrays = f.arguments
    arrays.append(f.scratch(handed_on * height * chunk))
    totals = f.scratch(len(of_rows) * height * LANES)
    places = [(r, c * LANES) for r in range(height) for c in range(width)]

    def address(i: Any, first: Any, j: Any, slot: Slot, place: Place) -> Any:
        if slot.array == SCRATCH:
            i, j = 0, f.builder.sub(j, first)
        start = f.moved(arrays[slot.array], i, slot.per_row * FLOAT_BYTES)
        start = f.moved(start, j, slot.per_column * FLOAT_BYTES)
        return f.moved(start, _offset(slot, place), FLOAT_BYTES)

    def total(output: Output, row: int) -> Any:
        """The address of a vector that gathers what a row's pairs give to an output."""
        return f.moved(totals, of_rows.index(output) * height + row, LANES * FLOAT_BYTES)

    def turn(phase: list[Output], i: Any, first: Any, j: Any) -> None:
        _Turn(f, places, partial(address, i, first, j)).write(phase, total)

    def each_phase(i: Any, first: Any) -> None:
        end = f.moved(first, chunk, 1)
        end = f.builder.select(f.builder.icmp_signed("<", end, columns), end, columns)
        for phase in phases:
            f.loop(first, end, step, partial(turn, phase, i, first))

    def band(i: Any) -> None:
        for output, row in product(of_rows, range(height)):
            f.store(total(output, row), VECTOR(0.0 if output.how == "add" else float("-inf")))
        f.loop(zero, columns, chunk, partial(each_phase, i))
        for output, row in product(of_rows, range(height)):
            at = address(i, zero, zero, output.slot, (row, 0))
            found = _across(f, output.how, f.load(total(output, row)))
            found = _instruction(f, output.how, f.splat(f.load(at, FLOAT)), found)
            f.store(at, f.builder.extract_element(found, zero))

    f.loop(zero, rows, height, band)
    return f.compile()


def _expanded(outputs: list[Output], ops: Mapping[str, Callable[..., Node]]) -> list[Output]:
    nodes = rewritten((output.node for output in outputs), ops=ops)
    return with_nodes(outputs, rewritten(nodes, ops={"add": _fused_add}))


def _fused_add(a: Node, b: Node) -> Node:
    """Left to itself, LLVM would round a score one way forward and another way backward."""
    for one, other in ((b, a), (a, b)):
        if one.op == "multiply":
            return apply("fmuladd", *one.args, other)
    return a + b


def _offset(slot: Slot, place: Place) -> int:
    return slot.offset + place[0] * slot.per_row + place[1] * slot.per_column


class _Turn:
    """Each node has a vector at every place. They stand side by side, and so can overlap."""

    def __init__(self, f: Function, places: list[Place], address: Callable[..., Any]) -> None:
        self.f, self.places, self.address = f, places, address
        self.known: dict[Node, list[Any]] = {}

    def write(self, outputs: list[Output], total: Callable[[Output, int], Any]) -> None:
        for output in outputs:
            slot, node, how = output
            for sharing in self._sharing(slot):
                place = self.places[sharing[0]]
                at = self.address(slot, place) if slot.per_column else total(output, place[0])
                if how == "set":
                    self.f.store(at, self._vectors(node)[sharing[0]])
                else:
                    self.f.store(at, self._combined(how, at, node, sharing))

    def _sharing(self, slot: Slot) -> list[list[int]]:
        """The places, grouped by where they lie in the slot."""
        groups = defaultdict(list)
        for n, place in enumerate(self.places):
            groups[_offset(slot, place)].append(n)
        return list(groups.values())

    def _vectors(self, wanted: Node) -> list[Any]:
        for node in in_order([wanted], self.known):
            if node.op == "input":
                self.known[node] = self._read(node.label)
            elif node.op == "constant":
                self.known[node] = [VECTOR(node.label)] * len(self.places)
            else:
                arguments = zip(*(self.known[arg] for arg in node.args), strict=True)
                self.known[node] = [_instruction(self.f, node.op, *x) for x in arguments]
        return self.known[wanted]

    def _read(self, slot: Slot) -> list[Any]:
        f = self.f
        found: dict[int, Any] = {}
        for sharing in self._sharing(slot):
            at = self.address(slot, self.places[sharing[0]])
            vector = f.load(at) if slot.per_column else f.splat(f.load(at, FLOAT))
            found |= dict.fromkeys(sharing, vector)
        return [found[n] for n in range(len(self.places))]

    def _combined(self, how: str, at: Any, node: Node, places: list[int]) -> Any:
        """What lies at an address, with the node's vectors at these places."""
        is_negative = how == "add" and node.op == "negative"
        term = node.args[0] if is_negative else node
        is_product = how == "add" and term.op == "multiply"
        operands = [self._vectors(each) for each in (term.args if is_product else [node])]
        total = self.f.load(at)
        for a, *b in ([vectors[n] for vectors in operands] for n in places):
            if is_product:
                total = self.f.builtin(
                    "fmuladd", self.f.builder.fneg(a) if is_negative else a, *b, total
                )
            elif how == "add":
                total = self.f.builder.fadd(total, a)
            else:  # LLVM would turn a comparison into a masked store, which is slow
                total = self.f.builtin("maxnum", total, a)
        return total


def _across(f: Function, how: str, vector: Any) -> Any:
    """Every lane gets the sum, or the maximum, of them all."""
    half = LANES
    while half := half // 2:
        swapped = f.shuffle(vector, vector, [n ^ half for n in range(LANES)])
        vector = _instruction(f, how, vector, swapped)
    return vector


_ARITHMETIC = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
}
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
