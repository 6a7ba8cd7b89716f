"""The range of keys that each query sees, and the tiles that cover those ranges.

Texts that share a row, or are padded, then cost only their own pairs.
"""

import numpy as np

from geoaft.kernels.cpu import workspace as w
from geoaft.kernels.cpu.jit import booleans, compiled, floats
from geoaft.kernels.cpu.machine_code import FLOAT_BYTES
from geoaft.kernels.cpu.plan import ROW, Plan, at, padded


@compiled
def find_spans(plan: Plan, head: tuple[int, int], first: int, count: int, block: int) -> None:
    rules = plan.attention
    start, stop, seen = 0, plan.keys, plan.keys
    for n in range(count):
        if rules.mask.address and (n == 0 or rules.mask.row):
            mask, start, stop, seen = booleans(at(rules.mask, head, first + n)), 0, plan.keys, 0
            while start < stop and not mask[start]:
                start += 1
            while start < stop and not mask[stop - 1]:
                stop -= 1
            for j in range(start, stop):
                seen += mask[j] != 0
        numbers = floats(block + n * FLOAT_BYTES)
        numbers[w.START * w.ROOM] = start
        numbers[w.STOP * w.ROOM] = min(stop, first + n + 1) if rules.is_causal else stop
        numbers[w.HAS_GAPS * w.ROOM] = seen < stop - start


@compiled
def next_tile(
    plan: Plan, block: int, first: int, end: int, first_key: int, keys: int, tile: int
) -> tuple[int, int, int]:
    """How many queries from `first` on have spans that overlap, and their start and width.

    The width is whole steps, and 0 if they see none of this block's keys.
    """
    starts, stops = floats(block + w.START * ROW), floats(block + w.STOP * ROW)
    tile_starts, tile_stops = floats(tile + w.TILE_START * ROW), floats(tile + w.TILE_STOP * ROW)
    rows, low, high = 0, starts[first], stops[first]
    for n in range(first, min(end, first + w.TILE)):
        if rows and (starts[n] >= stops[first] or stops[n] <= starts[first]):
            break
        low, high = min(low, starts[n]), max(high, stops[n])
        tile_starts[rows], tile_stops[rows] = starts[n], stops[n]
        rows += 1
    for n in range(rows, w.TILE):
        tile_starts[n] = tile_stops[n] = 0
    start, stop = max(int(low) - first_key, 0), min(int(high) - first_key, keys)
    width = padded(max(stop - start, 0), plan.code.step)
    return rows, min(start, padded(keys, plan.code.step) - width), width


@compiled
def add_bias_and_gaps(
    plan: Plan,
    head: tuple[int, int],
    i: int,
    j: int,
    size: tuple[int, int],
    queries: int,
    tile: int,
) -> None:
    """To the scores of (rows, keys) pairs from query i and key j on."""
    rules = plan.attention
    for row in range(size[0]):
        scores = floats(tile + (w.SCORES + row) * ROW)
        if rules.bias.address:
            bias = floats(at(rules.bias, head, i + row) + j * FLOAT_BYTES)
            for n in range(size[1]):
                scores[n] += bias[n]
        if floats(queries + w.HAS_GAPS * ROW)[row]:
            mask = booleans(at(rules.mask, head, i + row) + j)
            for n in range(size[1]):
                scores[n] = scores[n] if mask[n] else np.float32(-np.inf)
