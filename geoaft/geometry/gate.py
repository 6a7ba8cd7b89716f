"""α · c · g(u / unit, v / unit), as a formula around a family's own."""

from collections.abc import Callable

from torch import Tensor

from geoaft.geometry.heads import magnitude
from geoaft.kernels.formula import Formula


@Formula
def with_signed_gate(
    g: Callable[..., Tensor],
    u: Tensor,
    v: Tensor,
    gate: Tensor,
    scale: Tensor,
    unit: Tensor | None,
    *parameters: Tensor,
) -> Tensor:
    if unit is not None:
        u, v = u / unit.detach(), v / unit.detach()
    return g(u, v, *parameters) * (gate * scale.detach())


@Formula
def with_gate(
    g: Callable[..., Tensor], u: Tensor, v: Tensor, gate: Tensor, *rest: Tensor
) -> Tensor:
    """The gate acts as |α|."""
    return with_signed_gate(g, u, v, magnitude(gate), *rest)
