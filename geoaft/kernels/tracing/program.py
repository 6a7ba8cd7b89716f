"""A traced formula, split so that what depends on one token is computed once for that token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np

from geoaft.kernels.formula import parse_signature
from geoaft.kernels.tracing.gradients import gradients
from geoaft.kernels.tracing.graph import ZERO, Node, in_order, leaf, rewritten
from geoaft.kernels.tracing.symbols import Symbols

Nodes = Sequence[Node]


@dataclass(frozen=True, eq=False)
class Stage:
    """A function of two lists of numbers. A kernel calls it on inputs of its own."""

    inputs: tuple[Nodes, Nodes]
    outputs: Nodes

    def __call__(self, first: Nodes, second: Nodes) -> list[Node]:
        pairs = zip((*self.inputs[0], *self.inputs[1]), (*first, *second), strict=True)
        return rewritten(self.outputs, dict(pairs))

    def gradients(self, first: Nodes, second: Nodes, upstream: Nodes) -> tuple[Nodes, Nodes]:
        found = gradients(self(first, second), upstream, (*first, *second))
        return found[: len(first)], found[len(first) :]


@dataclass(frozen=True, eq=False)
class Program:
    queries: Stage
    """From a query's point and its head's parameters to its features."""
    keys: Stage
    pairs: Stage
    """From a query's features and a key's to their score."""

    def has_gradient(self, side: int) -> list[bool]:
        """For each feature of the queries (0) or of the keys (1)."""
        found = self.pairs.gradients(*self.pairs.inputs, [leaf("upstream")])
        return [gradient is not ZERO for gradient in found[side]]


@cache
def program_of(signature: str) -> Program:
    """The empty signature is a score of 0."""
    if not signature:
        return Program(Stage(((), ()), ()), Stage(((), ()), ()), Stage(((), ()), [ZERO]))
    formula, shapes = parse_signature(signature)
    leaves = [[leaf((n, i)) for i in range(prod(shape))] for n, shape in enumerate(shapes)]
    u, v, parameters = *leaves[:2], [node for nodes in leaves[2:] for node in nodes]
    score = _traced(formula, leaves, shapes)
    of_queries, of_keys = _features(score, u, v)
    slots = [leaf(("feature", n)) for n in range(len(of_queries) + len(of_keys))]
    scores = rewritten([score], dict(zip(of_queries + of_keys, slots, strict=True)))
    return Program(
        Stage((u, parameters), of_queries),
        Stage((v, parameters), of_keys),
        Stage((slots[: len(of_queries)], slots[len(of_queries) :]), scores),
    )


def _traced(
    formula: Callable[..., Any], leaves: Sequence[Nodes], shapes: Sequence[tuple[int, ...]]
) -> Node:
    arrays = (np.array(nodes, object).reshape(s) for nodes, s in zip(leaves, shapes, strict=True))
    score: Node = formula(
        *(Symbols(array) if array.size else None for array in arrays)
    ).items.item()
    return score


def _features(score: Node, u: Nodes, v: Nodes) -> tuple[list[Node], list[Node]]:
    """The last nodes that need no key, and the last that need no query."""
    with_query, with_key = set(u), set(v)
    used: dict[Node, None] = {}
    for node in in_order([score]):
        for side in (with_query, with_key):
            if not side.isdisjoint(node.args):
                side.add(node)
        if node in with_query and node in with_key:
            used |= dict.fromkeys(arg for arg in node.args if arg.op != "constant")
    return (
        [node for node in used if node not in with_key],
        [node for node in used if node in with_key and node not in with_query],
    )
