"""Writes a program's stages as Triton functions. Each takes and returns tuples of tiles."""

import linecache
import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import triton
import triton.language as tl

from geoaft.hashing import sha256
from geoaft.kernels.cuda.tiles import laid_out, own_sums, rough_log2, rounded
from geoaft.kernels.tracing.graph import ZERO, Node, in_order, leaf, values_only
from geoaft.kernels.tracing.program import Program, Stage

_EXPRESSIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "negative": "-{}",
    "inverse": "1.0 / {}",
    "abs": "tl.abs({})",
    "sqrt": "tl.sqrt({})",
    "exp2": "tl.exp2({})",
    "bounded_exp2": "tl.exp2({})",
    "bfloat16": "rounded({})",
    "log2": "tl.log2({})",
    "rough_log2": "rough_log2({})",
    "maximum": "tl.maximum({}, {}, tl.PropagateNan.ALL)",
    "minimum": "tl.minimum({}, {}, tl.PropagateNan.ALL)",
    "if_less": "tl.where({} < {}, {}, {})",
    "if_equal": "tl.where({} == {}, {}, {})",
}


class SideFunctions(NamedTuple):
    features: Any
    """(points, parameters) → features"""
    features_backward: Any
    """(points, parameters, features' gradients) → (points' gradients, parameters' summed ones)"""
    add_gradients: Any
    """(queries, keys, like, scores' gradients, totals) → `own_sums` of this side's features'"""


class Functions(NamedTuple):
    score: Any
    """(queries' features, keys' features, like) → scores, spread over threads as `like` is"""
    sides: tuple[SideFunctions, ...]


@cache
def functions_of(program: Program) -> Functions:
    logging.getLogger("geoaft").warning(
        "GeoAFT is compiling or loading GPU kernels. A new geometry or shape takes some seconds."
    )
    queries, keys = _inputs(program.pairs, "queries", "keys")
    scores = program.pairs(queries, keys)
    of_features = program.pairs.gradients(queries, keys, [leaf("upstream")])
    sides = tuple(
        SideFunctions(_features(stage), _features_backward(stage, found), _add_gradients(found))
        for stage, found in zip((program.queries, program.keys), of_features, strict=True)
    )
    score = _function("queries, keys, like", scores, lambda names: names[0])
    return Functions(score, sides)


def _inputs(stage: Stage, *names: str) -> tuple[list[Node], list[Node]]:
    first, second = (
        _items(name, len(nodes)) for name, nodes in zip(names, stage.inputs, strict=True)
    )
    return first, second


def _items(name: str, count: int) -> list[Node]:
    return [leaf(f"{name}[{n}]") for n in range(count)]


def _tuple(items: Sequence[str]) -> str:
    return "(" + "".join(f"{item}, " for item in items) + ")"


def _features(stage: Stage) -> Any:
    return _function("points, parameters", stage(*_inputs(stage, "points", "parameters")), _tuple)


def _features_backward(stage: Stage, of_features: Sequence[Node]) -> Any:
    given = _items("upstream", len(of_features))
    upstream = [ZERO if node is ZERO else x for x, node in zip(given, of_features, strict=True)]
    points, parameters = stage.gradients(*_inputs(stage, "points", "parameters"), upstream)

    def results(names: list[str]) -> str:
        sums = [
            "tl.full((), 0, tl.float32)" if node is ZERO else f"tl.sum({name})"
            for node, name in zip(parameters, names[len(points) :], strict=True)
        ]
        return f"{_tuple(names[: len(points)])}, {_tuple(sums)}"

    return _function("points, parameters, upstream", [*points, *parameters], results)


def _add_gradients(of_features: Sequence[Node]) -> Any:
    def results(names: list[str]) -> str:
        parts = (
            "" if node is ZERO else f" + own_sums({name})"
            for node, name in zip(of_features, names, strict=True)
        )
        return _tuple([f"totals[{n}]{part}" for n, part in enumerate(parts)])

    return _function("queries, keys, like, upstream, totals", of_features, results)


def _function(arguments: str, outputs: Sequence[Node], results: Callable[[list[str]], str]) -> Any:
    outputs, lines = values_only(outputs), [f"def run({arguments}):"]
    names: dict[Node, str] = {}
    sides: dict[Node, set[str]] = {}
    for node in in_order(outputs):
        if not node.args:
            names[node] = node.label if node.op == "input" else f"({node.label!r})"
            sides[node] = {"queries", "keys"} & {names[node].partition("[")[0]}
            continue
        sides[node] = set().union(*(sides[arg] for arg in node.args))
        value = _EXPRESSIONS[node.op].format(*(names[arg] for arg in node.args))
        if len(sides[node]) == 2 and all(len(sides[arg]) < 2 for arg in node.args):
            value = f"laid_out({value}, like)"
        names[node] = f"x{len(lines)}"
        lines.append(f"    {names[node]} = {value}")
    lines.append(f"    return {results([names[node] for node in outputs])}")
    return _jit("\n".join(lines) + "\n")


@cache
def _jit(source: str) -> Any:
    """Triton reads a function's source, and names compiled functions by their module."""
    name = f"geoaft_{sha256(source)[:16]}"
    linecache.cache[f"{name}.py"] = (len(source), None, source.splitlines(True), f"{name}.py")
    scope = {"__name__": name, "tl": tl}
    scope |= {each.__name__: each for each in (laid_out, own_sums, rough_log2, rounded)}
    exec(compile(source, f"{name}.py", "exec"), scope)
    return triton.jit(scope["run"])
