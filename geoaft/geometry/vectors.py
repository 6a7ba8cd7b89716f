"""The pieces of formulas. Each works along the last axis, and keeps it.

They stay exact, with finite gradients, where points coincide.
"""

from torch import Tensor


def total(x: Tensor) -> Tensor:
    return x.sum(-1, keepdim=True)


def squared_length(x: Tensor) -> Tensor:
    return total(x.square())


def root(x: Tensor) -> Tensor:
    """√x, with gradient 0 at 0."""
    zero = x.eq(0)
    return x.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def length(x: Tensor) -> Tensor:
    return root(squared_length(x))


def direction(x: Tensor) -> Tensor:
    """x / ‖x‖. The origin stays where it is, with a gradient of ordinary size."""
    squared = squared_length(x)
    return x * squared.where(squared > 1e-24, 1).rsqrt()


def by_largest(x: Tensor) -> tuple[Tensor, Tensor]:
    """max|x| as a constant, and x over it, whose powers can neither overflow nor all underflow."""
    largest = x.detach().abs().amax(-1, keepdim=True)
    return largest, x / largest.clamp(min=2.0**-126)


def power_of_share(x: Tensor, p: Tensor) -> Tensor:
    """|x|^p, for |x| ≤ 1 and 1 ≤ p ≤ 8. Within those bounds a kernel has a shorter way."""
    return x.abs().pow(p) if isinstance(x, Tensor) else x.power_of_share(p)


def times(matrix: Tensor, x: Tensor) -> Tensor:
    return (matrix * x[..., None, :]).sum(-1)
