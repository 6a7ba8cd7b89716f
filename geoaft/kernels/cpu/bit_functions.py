"""2^x, log₂ x and dropout's random numbers, from operations on the bits of a float32."""

import math
from typing import Any

import numpy as np

from geoaft.kernels.tracing.functions import LOG2_E, ROUNDER, polynomial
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
    return _near_one(x - (x + biased - biased)) * _bits("shl", x + biased, 23)


def _bounded_exp2(x: Node) -> Node:
    """For |x| ≤ 126, whose whole part can be added to an exponent's bits."""
    shifted = x + ROUNDER
    return _bits("add", _near_one(x + (ROUNDER - shifted)), _bits("shl", shifted, 23))


def _near_one(fraction: Node) -> Node:
    return polynomial(fraction, _exp2_slope, -0.5, 0.5 + 1e-6, 4) * fraction + 1


def _log2_slope(squared: Any) -> Any:
    return 2 * LOG2_E * np.arctanh(np.sqrt(squared)) / np.sqrt(squared)


def _log2(x: Node) -> Node:
    """To a relative 2e-7, by the series of artanh. It is −127 at 0, and 0 at 1."""
    exponent = _bits("ashr", _bits("sub", x, _ROOT_HALF), 23)
    mantissa = _bits("sub", x, _bits("shl", exponent, 23))  # in [√½, √2)
    ratio = apply("divide", mantissa - 1, mantissa + 1)
    slope = polynomial(ratio * ratio, _log2_slope, 0, (3 - 8**0.5) ** 2, 2)
    return slope * ratio + apply("from_integer", exponent)


EXPANSIONS = {"exp2": _exp2, "bounded_exp2": _bounded_exp2, "log2": _log2, "rough_log2": _log2}


def dropout_factor(rate: Node, row_key: Node, column: Node) -> Node:
    """0 or 1 / (1 − rate). It depends only on the key's bits and the column, so can be redrawn."""
    x = _bits("xor", _bits("mul", apply("to_integer", column), _word(0x61C88647)), row_key)
    for shift, multiplier in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
        x = _bits("mul", _bits("xor", x, _bits("lshr", x, shift)), _word(multiplier))
    uniform = apply("from_integer", _bits("lshr", x, 8)) * 2.0**-24
    return if_less(uniform, rate, 0, 1 / (1 - rate))
