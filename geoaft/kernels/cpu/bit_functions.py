"""2^x, log₂ x and dropout's random numbers, from operations on the bits of a float32."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from geoaft.kernels.tracing.functions import ROUNDER, polynomial
from geoaft.kernels.tracing.graph import Node, Value, apply, if_less, maximum

_ROOT_HALF = float(np.float32(0.5**0.5))


def _bits(instruction: str, a: Node, b: Value | int) -> Node:
    """One of LLVM's integer instructions. An int stands for itself, and a float for its bits."""
    return apply(f"bits.{instruction}", a, apply("to_integer", b) if isinstance(b, int) else b)


def _word(value: int) -> float:
    """The float with these bits."""
    return float(np.uint32(value).view(np.float32))


def _exp2_slope(x: Any) -> Any:
    return np.expm1(x * math.log(2)) / x


def _exp2(x: Node) -> Node:
    """To a relative 3e-7. It is exactly 0 from −127 down, and 1 at 0."""
    x, biased = maximum(x, -127), ROUNDER + 127
    fraction = x - (x + biased - biased)
    power = polynomial(fraction, _exp2_slope, -0.5, 0.5 + 1e-6, 4) * fraction + 1
    return power * _bits("shl", x + biased, 23)


def _log2_slope(x: Any) -> Any:
    return np.log2(1 + x) / x


def _log2(degree: int, x: Node) -> Node:
    """To an absolute 1e-7 at degree 8, and 6e-7 at degree 7. It is −127 at 0, and 0 at 1."""
    exponent = _bits("ashr", _bits("sub", x, _ROOT_HALF), 23)
    offset = _bits("sub", x, _bits("shl", exponent, 23)) - 1  # the mantissa is in [√½, √2)
    slope = polynomial(offset, _log2_slope, _ROOT_HALF - 1, 2**0.5 - 1, degree - 1)
    return slope * offset + apply("from_integer", exponent)


EXPANSIONS: dict[str, Callable[[Node], Node]] = {
    "exp2": _exp2,
    "log2": partial(_log2, 8),
    "rough_log2": partial(_log2, 7),
}


def dropout_factor(rate: Node, row_key: Node, column: Node) -> Node:
    """0 or 1 / (1 − rate). It depends only on the key's bits and the column, so can be redrawn."""
    x = _bits("xor", _bits("mul", apply("to_integer", column), _word(0x61C88647)), row_key)
    for shift, multiplier in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
        x = _bits("mul", _bits("xor", x, _bits("lshr", x, shift)), _word(multiplier))
    uniform = apply("from_integer", _bits("lshr", x, 8)) * 2.0**-24
    return if_less(uniform, rate, 0, 1 / (1 - rate))
