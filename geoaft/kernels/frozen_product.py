"""Products with a matrix that never trains.

With AVX-512 they go through oneDNN with the matrix laid out once. That is still float32, and on AMD
processors twice as fast as PyTorch's default. With AVX2 alone the default is the faster.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 256


class FrozenProduct:
    """x ↦ x Wᵀ + b, with no gradient."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias = weight.detach(), None if bias is None else bias.detach()

    def __call__(self, x: Tensor) -> Tensor:
        if self._laid_out is None:
            return nn.functional.linear(x, self.weight, self.bias)
        return _multiply(x, self._laid_out, self.bias)

    @cached_property
    def transposed(self) -> FrozenProduct:
        return FrozenProduct(self.weight.T)

    @cached_property
    def _laid_out(self) -> Tensor | None:
        return _lay_out(self.weight) if self.weight.is_cpu and _has_onednn() else None


def _lay_out(weight: Tensor) -> Tensor:
    laid_out: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return laid_out


def _multiply(x: Tensor, laid_out: Tensor, bias: Tensor | None) -> Tensor:
    out: Tensor = torch.ops.mkldnn._linear_pointwise(x.contiguous(), laid_out, bias, "none", [], "")
    return out


@cache
def _has_onednn() -> bool:
    """The two operators are private to torch, so they are tried before they are relied on."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    x = torch.arange(6, dtype=torch.float32, device="cpu").view(2, 3)
    try:
        return torch.equal(_multiply(x, _lay_out(x + 1), x[:, 0] + 1), x @ (x + 1).T + x[:, 0] + 1)
    except AttributeError, RuntimeError, TypeError:
        return False


class FrozenLinear(nn.Linear):
    """A float32 linear layer whose frozen weights are not written to after its first call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(weight.shape[1], weight.shape[0], bias is not None, device="meta")
        self.weight = nn.Parameter(weight, requires_grad=False)
        if bias is not None:
            self.bias = nn.Parameter(bias, requires_grad=False)

    def forward(self, input: Tensor) -> Tensor:
        if not (input.is_cpu and _has_onednn() and _is_fixed(self.weight) and _is_fixed(self.bias)):
            return super().forward(input)
        if torch.is_autocast_enabled("cpu"):  # the laid-out matrix is float32
            return super().forward(input)
        out: Tensor = _Frozen.apply(input, self._product)
        return out

    @cached_property
    def _product(self) -> FrozenProduct:
        return FrozenProduct(self.weight, self.bias)


@contextmanager
def as_plain_layers(model: nn.Module) -> Iterator[None]:
    """Within it each FrozenLinear is an `nn.Linear`, which can be copied and rewritten."""
    layers: list[Any] = [module for module in model.modules() if type(module) is FrozenLinear]
    for layer in layers:
        vars(layer).pop("_product", None)
        layer.__class__ = nn.Linear
    try:
        yield
    finally:
        for layer in layers:
            if type(layer) is nn.Linear:  # a parametrisation changes the class too
                layer.__class__ = FrozenLinear


def _is_fixed(tensor: Tensor | None) -> bool:
    """A weight that is no parameter is computed for each call, as by a parametrisation."""
    return tensor is None or (isinstance(tensor, nn.Parameter) and not tensor.requires_grad)


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, product: FrozenProduct) -> Tensor:
        ctx.product = product
        return product(x).detach()  # a view could not be changed in place, as some adapters do

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.product.transposed(grad), None
