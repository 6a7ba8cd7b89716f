"""The CPU kernel. For each head, each block of keys meets the tiles of queries that see it.

It is compiled once for every formula, whose own loops the plan points to.
"""

from geoaft.kernels.cpu import workspace as w
from geoaft.kernels.cpu.features import find_features, pass_back
from geoaft.kernels.cpu.jit import Kernel, compiled, floats, run
from geoaft.kernels.cpu.machine_code import FLOAT_BYTES
from geoaft.kernels.cpu.plan import ROW, Plan, View, at, clear, copy, padded, to_columns
from geoaft.kernels.cpu.softmax import Tile, attend, normalise, start_queries
from geoaft.kernels.cpu.spans import find_spans, next_tile


@Kernel
def sweep(worker: int, workers: int, plan: Plan) -> None:
    x, jobs = plan.attention, plan.batch * plan.heads
    tile = plan.scratch + worker * plan.scratch_size
    k_columns = tile + w.TILE_ROWS * ROW
    value_columns = k_columns + plan.column_rows * ROW
    keys_work = value_columns + x.width * ROW
    queries_work, block_size = keys_work + plan.key_side.end * ROW, plan.query_side.end * ROW
    floats(tile + w.RATE * ROW)[0] = x.dropout
    last_mask = -1
    for job in range(jobs * worker // workers, jobs * (worker + 1) // workers):
        head = (job // plan.heads, job % plan.heads)
        mask = at(x.mask, head, plan.queries)
        for i in range(0, plan.queries, w.BLOCK):
            count, block = min(w.BLOCK, plan.queries - i), queries_work + i // w.BLOCK * block_size
            if mask != last_mask:
                find_spans(plan, head, i, count, block)
            _start_queries(plan, head, i, count, block, k_columns)
        last_mask = mask
        for j in range(0, plan.keys, w.BLOCK):
            keys = min(w.BLOCK, plan.keys - j)
            _start_keys(plan, head, j, keys, keys_work, k_columns, value_columns)
            i = 0
            while i < plan.queries:
                first, block = i % w.BLOCK, queries_work + i // w.BLOCK * block_size
                end = min(w.BLOCK, plan.queries - i + first)
                rows, start, width = next_tile(plan, block, first, end, j, keys, tile)
                if width:
                    shift, used = start * FLOAT_BYTES, min(width, keys - start)
                    work = (block + first * FLOAT_BYTES, keys_work + shift, tile)
                    columns = (k_columns + shift, value_columns + shift)
                    found = Tile(i, j + start, rows, used, width, *work, *columns)
                    if x.d:
                        attend(plan, head, found)
                    else:
                        _score(plan, head, found)
                i += rows
            if plan.is_backward and plan.key_side.m:
                pass_back(plan, plan.key_side, head, j, keys, keys_work)
        for i in range(0, plan.queries, w.BLOCK):
            count, block = min(w.BLOCK, plan.queries - i), queries_work + i // w.BLOCK * block_size
            if plan.is_backward and plan.query_side.m:
                pass_back(plan, plan.query_side, head, i, count, block)
            if x.d and not plan.is_backward:
                normalise(plan, head, i, count, block)


@compiled
def _start_queries(
    plan: Plan, head: tuple[int, int], first: int, count: int, block: int, columns: int
) -> None:
    x, side = plan.attention, plan.query_side
    room = padded(count + plan.code.height - 1, plan.code.lanes)  # a turn may start at the last
    if side.m:
        size = (count, side.width, room)
        to_columns(plan, columns, at(side.source, head, first), side.source.row, size)
        find_features(plan, side, head, columns, room, block)
    if x.d:
        start_queries(plan, head, first, count, block)
    _clear(x.q_grad, head, first, count, x.d)
    if side.gradient.address != x.q_grad.address:
        _clear(side.gradient, head, first, count, side.width)


@compiled
def _start_keys(
    plan: Plan,
    head: tuple[int, int],
    first: int,
    count: int,
    block: int,
    columns: int,
    value_columns: int,
) -> None:
    x, side, room = plan.attention, plan.key_side, padded(count, plan.code.step)
    for n in range(room):
        floats(block + w.NUMBER * ROW)[n] = first + n
    if side.m:
        size = (count, side.width, room)
        to_columns(plan, columns, at(side.source, head, first), side.source.row, size)
        find_features(plan, side, head, columns, room, block)
    if x.d and not (side.m and plan.keys_are_source):
        to_columns(plan, columns, at(x.k, head, first), x.k.row, (count, x.d, room))
    if x.d and plan.is_backward:
        size = (count, x.width, room)
        to_columns(plan, value_columns, at(x.values, head, first), x.values.row, size)
    _clear(x.k_grad, head, first, count, x.d)
    _clear(x.values_grad, head, first, count, x.width)
    if side.gradient.address != x.k_grad.address:
        _clear(side.gradient, head, first, count, side.width)


@compiled
def _clear(gradient: View, head: tuple[int, int], first: int, count: int, width: int) -> None:
    if gradient.address:
        clear(at(gradient, head, first), gradient.row, count, width)


@compiled
def _score(plan: Plan, head: tuple[int, int], t: Tile) -> None:
    """The scores themselves, or the features' gradients from theirs."""
    scores, shift = t.work + w.SCORES * ROW, t.j * FLOAT_BYTES
    if plan.is_backward:
        for row in range(t.rows):
            copy(scores + row * ROW, at(plan.out_grad, head, t.i + row) + shift, t.keys)
    run(plan.code.pairs, (t.rows, t.width, t.queries_work, t.keys_work, t.work))
    if not plan.is_backward:
        for row in range(t.rows):
            copy(at(plan.out, head, t.i + row) + shift, scores + row * ROW, t.keys)
