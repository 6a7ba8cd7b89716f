"""x Wᵀ + b for a matrix that is laid out once, where BLAS would lay it out in every call."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from geoaft.kernels.cpu import matmul
from geoaft.kernels.cpu.jit import Kernel, run, workers_for
from geoaft.kernels.cpu.plan import FLOAT

_ROWS, _DEPTH = 96, 256  # so much of x stays in the second cache, and a panel in the first
_PRODUCTS_PER_PAIR = 256


def lay_out(weight: Tensor) -> Tensor | None:
    """As (panels, inputs, a panel's outputs), if the outputs are whole panels."""
    if len(weight) % matmul.PANEL or not weight.numel():
        return None
    return weight.unflatten(0, (-1, matmul.PANEL)).mT.contiguous()


def linear(x: Tensor, panels: Tensor, bias: Tensor | None) -> Tensor:
    """In float32. A row's result depends on neither the other rows nor the number of threads."""
    count, depth, panel = panels.shape
    if x.shape[-1] != depth:  # the kernel checks no bounds
        raise ValueError(f"a layer with {depth} inputs was given {x.shape[-1]}")
    x, bias = x.contiguous(), None if bias is None else bias.contiguous()
    out, rows = x.new_empty(*x.shape[:-1], count * panel), x.numel() // depth
    addresses = (0 if each is None else each.data_ptr() for each in (x, panels, bias, out))
    plan = _Plan(matmul.product(), rows, depth, count * panel, panel, *addresses)
    _by_rows(workers_for(out.numel() * depth // _PRODUCTS_PER_PAIR), plan)
    return out


class _Plan(NamedTuple):
    product: int
    rows: int
    depth: int
    columns: int
    panel: int
    x: int
    panels: int
    bias: int
    out: int


@Kernel
def _by_rows(worker: int, workers: int, plan: _Plan) -> None:
    x_row, out_row, panel_row = plan.depth * FLOAT, plan.columns * FLOAT, plan.panel * FLOAT
    end = plan.rows * (worker + 1) // workers
    for i in range(plan.rows * worker // workers, end, _ROWS):
        out = (plan.out + i * out_row, out_row)
        for k in range(0, plan.depth, _DEPTH):
            base = out if k else (plan.bias, 0)
            x, panels = plan.x + i * x_row + k * FLOAT, plan.panels + k * panel_row
            sizes = (min(_ROWS, end - i), min(_DEPTH, plan.depth - k), plan.columns)
            factors = (x, x_row, FLOAT, panels, panel_row, x_row)
            run(plan.product, (*out, *base, *factors, *sizes, np.float32(1)))
