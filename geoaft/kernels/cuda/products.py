"""A score that is a polynomial, as one dot product of a query's features with a key's."""

from functools import reduce
from operator import add

from geoaft.kernels.tracing.graph import ONE, ZERO, Node, apply, in_order, leaf, with_slopes
from geoaft.kernels.tracing.program import Program, Stage

_SIZES = (16, 32, 64)
"""The numbers of features that suit a tile of the tensor cores."""
_Terms = dict[Node, Node]
"""Σ value · key, where each key needs only the keys' features, and each value the queries'."""


def in_bfloat16_products(program: Program) -> Program | None:
    """Each product is three, of high and low bfloat16 parts, which keep 16 bits between them.

    None if the score is no polynomial, or has too many terms.
    """
    if not (terms := _expanded(program)):
        return None
    partners: dict[Node, list[Node]] = {}
    for of_key, of_query in terms.items():
        partners.setdefault(of_query, []).append(of_key)
    if 3 * len(partners) > _SIZES[-1]:
        return None
    queries, keys = [], []
    for of_query, of_keys in partners.items():
        (a, low_a), (b, low_b) = _split(of_query), _split(reduce(add, of_keys))
        queries += [a, a, low_a]
        keys += [b, low_b, b]
    zeros = [ZERO] * (next(size for size in _SIZES if size >= len(keys)) - len(keys))
    queries, keys = queries + zeros, keys + zeros
    left, right = ([leaf((side, n)) for n in range(len(keys))] for side in ("left", "right"))
    score = reduce(add, (a * b for a, b in zip(left, right, strict=True)))
    stages = (Stage(program.queries.inputs, queries), Stage(program.keys.inputs, keys))
    return Program(*stages, Stage((left, right), [score]))


def _split(x: Node) -> tuple[Node, Node]:
    """The high part takes the whole gradient."""
    high = apply("bfloat16", x)
    return with_slopes(high, (x, 1, 1)), with_slopes(x - high)


def _expanded(program: Program) -> _Terms | None:
    (queries, keys), (score,) = program.pairs.inputs, program.pairs.outputs
    found = {slot: {ONE: x} for slot, x in zip(queries, program.queries.outputs, strict=True)}
    found |= {slot: {x: ONE} for slot, x in zip(keys, program.keys.outputs, strict=True)}
    for node in in_order([score], found):
        first, last = (found[node.args[n]] if node.args else {} for n in (0, -1))
        if node.op == "constant":
            terms = [(ONE, node)]
        elif node.op == "multiply":
            terms = [(a * b, x * y) for a, x in first.items() for b, y in last.items()]
        elif node.op == "add":
            terms = [*first.items(), *last.items()]
        elif node.op in ("subtract", "negative"):
            terms = [*first.items()] * (node.op == "subtract") + [(b, -y) for b, y in last.items()]
        else:
            return None
        if len(terms) > 4 * _SIZES[-1]:
            return None
        summed = found.setdefault(node, {})
        for key, value in terms:
            summed[key] = summed[key] + value if key in summed else value
    return found[score]
