"""Elementary functions of a node, to float32's accuracy, with their derivatives.

A kernel supplies `exp2` for arguments up to 128, `bounded_exp2` for those within ±126, `log2`, and
`rough_log2`, whose error near 1 need only be small in absolute terms.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from geoaft.kernels.tracing.graph import (
    Node,
    apply,
    as_node,
    if_less,
    maximum,
    minimum,
    with_slopes,
)

LOG2_E, _LN2 = math.log2(math.e), math.log(2)
ROUNDER = 1.5 * 2**23
"""Adding it rounds a float32 to an integer, and leaves that in the low bits."""


def polynomial(x: Node, f: Callable[[Any], Any], low: float, high: float, degree: int) -> Node:
    """f(x) on [low, high], by the polynomial through the Chebyshev points."""
    *rest, top = _coefficients(f, low, high, degree)
    value = as_node(top)
    for coefficient in reversed(rest):
        value = value * x + coefficient
    return value


@cache
def _coefficients(f: Callable[[Any], Any], low: float, high: float, degree: int) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(f, degree, (low, high))
    return list(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def sqrt(x: Node) -> Node:
    return apply("sqrt", x)


def exp_to_one(x: Node) -> Node:
    """e^x for x ≤ 0, with no derivative."""
    return apply("exp2", x * LOG2_E)


def exp(x: Node) -> Node:
    value = apply("exp2", minimum(x * LOG2_E, 128))
    return with_slopes(value, (x, 1, value))


def _expm1_over_x(x: Any) -> Any:
    return np.expm1(x) / x


def expm1(x: Node) -> Node:
    near_zero = x * polynomial(x, _expm1_over_x, -0.5, 0.5, 5)
    return with_slopes(if_less(abs(x), 0.5, near_zero, exp(x) - 1), (x, 1, exp(x)))


def log(x: Node) -> Node:
    """For x > 0. A logarithm that is read from the bits would lose a NaN; x − x keeps it."""
    return with_slopes(apply("log2", x) * _LN2 + (x - x), (x, 1, 1 / x))


def log1p(x: Node) -> Node:
    rounded = 1 + x
    lost = x - (rounded - 1)
    return with_slopes(apply("log2", rounded) * _LN2 + lost / rounded, (x, 1, 1 / rounded))


def tanh(x: Node) -> Node:
    growth = expm1(minimum(x, 20) * 2)
    value = growth / (growth + 2)
    return with_slopes(value, (x, 1, 1 - value * value))


def power(x: Node, p: Node) -> Node:
    """x^p, for x > 0."""
    logarithm = apply("rough_log2", x)
    value = apply("exp2", p * logarithm) + (x - x)
    return with_slopes(value, (x, p, value / x), (p, _LN2, value * logarithm))


def power_of_share(x: Node, p: Node) -> Node:
    """|x|^p for |x| ≤ 1 and 1 ≤ p ≤ 8, as x² · (x²)^(p/2 − 1), with no test and no division."""
    squared, rest_of_p = x * x + 2.0**-126, p * 0.5 - 1
    logarithm = maximum(apply("rough_log2", squared), -125 / maximum(rest_of_p, 1))
    rest = apply("bounded_exp2", rest_of_p * logarithm)
    value = squared * rest
    return with_slopes(value, (x, p, x * rest), (p, _LN2 / 2, value * logarithm))


def _sine_over_turns(squared: Any) -> Any:
    return 2 * np.pi * np.sinc(2 * np.sqrt(squared))


def _sine(x: Node) -> Node:
    turns = x / (2 * math.pi)
    turns = turns - (turns + ROUNDER - ROUNDER)
    turns = if_less(abs(turns), 0.25, turns, if_less(turns, 0, -0.5, 0.5) - turns)
    return turns * polynomial(turns * turns, _sine_over_turns, 0, 1 / 16, 4)


def _cosine(x: Node) -> Node:
    half = _sine(x * 0.5)
    return 1 - half * half * 2


def sin(x: Node) -> Node:
    return with_slopes(_sine(x), (x, 1, _cosine(x)))


def cos(x: Node) -> Node:
    return with_slopes(_cosine(x), (x, -1, _sine(x)))


def _arctan_over_x(squared: Any) -> Any:
    return np.arctan(np.sqrt(squared)) / np.sqrt(squared)


def atan2(y: Node, x: Node) -> Node:
    """For x and y that are at least 0, and not both 0."""
    ratio = minimum(y, x) / maximum(x, y)
    small = ratio * polynomial(ratio * ratio, _arctan_over_x, 0, 1, 8)
    inverse = 1 / (x * x + y * y)
    value = if_less(y, x, small, math.pi / 2 - small)
    return with_slopes(value, (y, inverse, x), (x, inverse, -y))
