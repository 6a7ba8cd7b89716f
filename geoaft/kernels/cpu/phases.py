"""Cuts a loop's body into shorter ones, which hand values on through scratch memory.

A processor overlaps only the operations that fit in its scheduler. A long chain of logarithms and
powers fills that with operations that wait.
"""

from typing import Literal, NamedTuple

from geoaft.kernels.tracing.graph import Node, in_order, leaf, rewritten

SCRATCH = 3
"""The array of handed-on values. It holds `height` rows of `chunk` columns for each."""
_SLOW = {"exp2", "bounded_exp2", "log2", "rough_log2", "inverse", "sqrt"}


class Slot(NamedTuple):
    """Where a pair's number lies in one of a loop's arrays, counted in floats."""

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


def with_nodes(outputs: list[Output], nodes: list[Node]) -> list[Output]:
    return [output._replace(node=node) for output, node in zip(outputs, nodes, strict=True)]


def in_phases(outputs: list[Output], height: int, chunk: int) -> list[list[Output]]:
    """No path within a phase has two slow operations. The last phase writes `outputs`."""
    nodes = in_order(output.node for output in outputs)
    phase: dict[Node, int] = {}
    for node in nodes:
        phase[node] = max((phase[arg] + (arg.op in _SLOW) for arg in node.args), default=0)
    last = max((phase[node] for node in nodes if node.op in _SLOW), default=0)
    phase = {node: min(number, last) for node, number in phase.items()}
    uses = [(arg, phase[node]) for node in nodes for arg in node.args]
    uses += [(output.node, last) for output in outputs]
    needed = {node for node, later in uses if phase[node] < later and not _is_cheap(node)}
    handed_on = [node for node in nodes if node in needed]
    slots = {node: Slot(SCRATCH, n * height * chunk, chunk, 1) for n, node in enumerate(handed_on)}
    phases = []
    for number in range(last + 1):
        own = [Output(slot, node) for node, slot in slots.items() if phase[node] == number]
        own = outputs if number == last else own
        earlier = {node: slot.value for node, slot in slots.items() if phase[node] < number}
        phases.append(with_nodes(own, rewritten((output.node for output in own), earlier)))
    return phases


def _is_cheap(node: Node) -> bool:
    """To compute again."""
    return node.op not in _SLOW and not any(arg.args for arg in node.args)
