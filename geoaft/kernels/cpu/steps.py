"""What the sweep does to a block of tokens and to a tile of pairs, compiled for one program."""

from functools import cache
from math import inf
from typing import NamedTuple

from geoaft.kernels.cpu import workspace as w
from geoaft.kernels.cpu.bit_functions import dropout_factor
from geoaft.kernels.cpu.loops import compile_loop
from geoaft.kernels.cpu.phases import Output, Slot
from geoaft.kernels.tracing.functions import exp_to_one
from geoaft.kernels.tracing.graph import ONE, ZERO, Node, Value, if_less, in_order, values_only
from geoaft.kernels.tracing.program import Program, Stage

TURN = 4
"""The most vectors that a loop over pairs takes at once: of four queries, or of a lone one."""
_OPERATIONS = 600  # in a turn. More would not fit in the cache of decoded instructions
_QUERIES, _KEYS, _TILE = range(3)


class Rows(NamedTuple):
    """Where a block's rows of each kind begin, after its points."""

    features: int
    point_gradients: int
    feature_gradients: int
    end: int

    @classmethod
    def of(cls, stage: Stage) -> Rows:
        m, n = len(stage.inputs[0]), len(stage.outputs)
        return cls(*(w.POINTS + size for size in (m, m + n, 2 * m + n, 2 * (m + n))))


def _of_query(row: int, array: int = _QUERIES) -> Slot:
    return Slot(array, row * w.ROOM, per_row=1)


def _of_key(row: int) -> Slot:
    return Slot(_KEYS, row * w.ROOM, per_column=1)


_SCORES, _GRADIENTS = (Slot(_TILE, row * w.ROOM, w.ROOM, 1) for row in (w.SCORES, w.GRADIENTS))


def _token_inputs(stage: Stage) -> tuple[list[Node], list[Node]]:
    """Tokens of either side are the columns. The other arrays are parameters and their gradient."""
    m, parameters = map(len, stage.inputs)
    points = [_of_key(w.POINTS + n).value for n in range(m)]
    return points, [Slot(0, n).value for n in range(parameters)]


@cache
def features(stage: Stage) -> int:
    found = enumerate(stage(*_token_inputs(stage)), Rows.of(stage).features)
    return compile_loop([Output(_of_key(row), node) for row, node in found])


@cache
def features_backward(program: Program, side: int) -> int:
    stage = (program.queries, program.keys)[side]
    rows = Rows.of(stage)
    upstream = [
        _of_key(row).value if has else ZERO
        for row, has in enumerate(program.has_gradient(side), rows.feature_gradients)
    ]
    of_points, of_parameters = stage.gradients(*_token_inputs(stage), upstream)
    outputs = [Output(_of_key(row), x) for row, x in enumerate(of_points, rows.point_gradients)]
    outputs += [Output(Slot(2, n), x, "add") for n, x in enumerate(of_parameters) if x is not ZERO]
    return compile_loop(outputs)


def _pair_inputs(program: Program) -> tuple[list[Node], list[Node]]:
    queries, keys = Rows.of(program.queries), Rows.of(program.keys)
    return (
        [_of_query(row).value for row in range(queries.features, queries.point_gradients)],
        [_of_key(row).value for row in range(keys.features, keys.point_gradients)],
    )


def _score(program: Program) -> Node:
    return program.pairs(*_pair_inputs(program))[0]


def _if_visible(value: Node, otherwise: Value) -> Node:
    start, stop = (_of_query(row, _TILE).value for row in (w.TILE_START, w.TILE_STOP))
    key = _of_key(w.NUMBER).value
    return if_less(key, start, otherwise, if_less(key, stop, value, otherwise))


def _kept(drops: bool) -> Node:
    rate, row_key = Slot(_TILE, w.RATE * w.ROOM).value, _of_query(w.RANDOM_KEY).value
    return dropout_factor(rate, row_key, _of_key(w.NUMBER).value) if drops else ONE


def _to_features(program: Program, upstream: Node) -> list[Output]:
    """A coordinate's two gradients come together, so that what they share is soon dead."""
    found = program.pairs.gradients(*_pair_inputs(program), [upstream])
    starts = (Rows.of(stage).feature_gradients for stage in (program.queries, program.keys))
    outputs = [
        (n, Output(slot(start + n), node, "add"))
        for slot, start, nodes in zip((_of_query, _of_key), starts, found, strict=True)
        for n, node in enumerate(nodes)
        if node is not ZERO
    ]
    return [output for _, output in sorted(outputs, key=lambda pair: pair[0])]


def _over_pairs(outputs: list[Output], is_lone: bool) -> int:
    size = len(in_order(values_only(output.node for output in outputs)))
    vectors = next((n for n in (TURN, TURN // 2) if n * size <= _OPERATIONS), 1)
    return compile_loop(outputs, *((1, vectors) if is_lone else (vectors, 1)))


@cache
def add_scores(program: Program, is_lone: bool) -> int:
    """Add the term to the tile's base scores, and raise each query's peak."""
    score = _if_visible(_SCORES.value + _score(program), -inf)
    outputs = [Output(_SCORES, score), Output(_of_query(w.PEAK), score, "maximum")]
    return _over_pairs(outputs, is_lone)


@cache
def exponentiate(drops: bool, is_lone: bool) -> int:
    share = exp_to_one(_SCORES.value - _of_query(w.PEAK).value)
    outputs = [Output(_of_query(w.SUM), share, "add"), Output(_SCORES, share * _kept(drops))]
    return _over_pairs(outputs, is_lone)


@cache
def attention_backward(program: Program, drops: bool, is_lone: bool) -> int:
    """From base scores and the weights' gradients to the weights and the scores' gradients.

    SUM holds its inverse by now. MEAN is that of a query's gradients, under its weights.
    """
    peak, inverse, mean = (_of_query(row).value for row in (w.PEAK, w.SUM, w.MEAN))
    share = _if_visible(exp_to_one(_SCORES.value + _score(program) - peak) * inverse, 0)
    gradient = _if_visible(share * (_GRADIENTS.value * _kept(drops) - mean), 0)
    outputs = [Output(_SCORES, share * _kept(drops)), Output(_GRADIENTS, gradient)]
    return _over_pairs(outputs + _to_features(program, gradient), is_lone)


@cache
def set_scores(program: Program, is_lone: bool) -> int:
    return _over_pairs([Output(_SCORES, _score(program))], is_lone)


@cache
def scores_backward(program: Program, is_lone: bool) -> int:
    return _over_pairs(_to_features(program, _if_visible(_SCORES.value, 0)), is_lone)
