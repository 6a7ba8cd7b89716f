"""The ways in which a query's own n numbers, s, can shape its geometry."""

import math

import torch
from torch import Tensor, nn

from geoaft.geometry.heads import for_heads, linear, orthonormal
from geoaft.geometry.hyperbolic import hyperbolic
from geoaft.geometry.learned_kernel import LearnedKernel, learned_kernel
from geoaft.geometry.vectors import squared_length, times, total
from geoaft.kernels.formula import Formula, Score


@Formula
def _diagonal_metric(u: Tensor, v: Tensor, s: Tensor) -> Tensor:
    return -total(_bounded(s).exp() * (u - v).square())


@Formula
def _coordinate_map(u: Tensor, v: Tensor, s: Tensor, factors: Tensor) -> Tensor:
    a, b = factors.tensor_split(2, -2)
    shifts = s.tanh() * (times(b, u) - times(b, v))
    return -squared_length(u - v + (a * shifts[..., None]).sum(-2))


@Formula
def _kernel_mixture(u: Tensor, v: Tensor, s: Tensor, logits: Tensor, log_lengths: Tensor) -> Tensor:
    return learned_kernel(u, v, logits + s, log_lengths)


@Formula
def _curvature(u: Tensor, v: Tensor, s: Tensor) -> Tensor:
    return hyperbolic(u, v, _bounded(s) - math.log(u.shape[-1]))


@Formula
def _selection(u: Tensor, v: Tensor, s: Tensor) -> Tensor:
    taxicab, euclidean, aligned = s.softmax(-1).tensor_split(3, -1)
    near = taxicab * total((u - v).abs()) + euclidean / 4 * squared_length(u - v)
    return aligned * total(u * v) - near


class Mechanism(nn.Module):
    numbers: int
    """n"""

    def __init__(self, heads: int, dim: int) -> None:
        super().__init__()

    def draw(self, generator: torch.Generator | None) -> None:
        """Draw any random starting values."""

    def score_formula(self) -> Score:
        """A formula of u, v, s and its parameters."""
        raise NotImplementedError


class Quadratic(Mechanism):
    """−(u − v)ᵀM(s)(u − v) = φ(u, s)·ψ(v) − uᵀMu: a dot product, though not one of width m."""

    def features(self, u: Tensor, v: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
        """φ = [2Mu, −M] and ψ = [v, vvᵀ], over the entries that M has."""
        raise NotImplementedError


class DiagonalMetric(Quadratic):
    """M = diag(e^s), with s kept within ±3."""

    def __init__(self, heads: int, dim: int) -> None:
        super().__init__(heads, dim)
        self.numbers = dim

    def score_formula(self) -> Score:
        return _diagonal_metric.of()

    def features(self, u: Tensor, v: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
        metric = _bounded(s).exp()
        return torch.cat([2 * metric * u, -metric], -1), torch.cat([v, v * v], -1)


class CoordinateMap(Quadratic):
    """M = LᵀL, with L = I + Aᵀ diag(tanh s) B of rank 2 beyond the identity."""

    numbers = 2

    def __init__(self, heads: int, dim: int) -> None:
        super().__init__(heads, dim)
        self.factors = nn.Parameter(torch.zeros(heads, 2 * self.numbers, dim))  # A above B

    def draw(self, generator: torch.Generator | None) -> None:
        heads, rows, dim = self.factors.shape
        self.factors.data.copy_(orthonormal(heads, rows, dim, generator))

    def score_formula(self) -> Score:
        return _coordinate_map.of(self.factors)

    def features(self, u: Tensor, v: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
        dim, strengths = u.shape[-1], s.tanh()
        a, b = for_heads(self.factors, u).chunk(2, 1)
        # M = I + Σ_r t_r (a_r b_rᵀ + b_r a_rᵀ) + Σ_rq t_r t_q (a_r·a_q) b_r b_qᵀ: one product.
        first = _outer(a, b) + _outer(b, a)
        second = _outer(b.unsqueeze(2), b.unsqueeze(1)) * (a @ a.mT).unsqueeze(-1)
        basis = torch.cat([first, second.flatten(1, 2)], 1)
        identity = torch.eye(dim, dtype=u.dtype, device=u.device).flatten()
        metric = identity + linear(
            torch.cat([strengths, _outer(strengths, strengths)], -1), basis.mT
        )
        pulled = u + linear(strengths * linear(u, b), a.mT)  # L u
        pulled = pulled + linear(strengths * linear(pulled, a), b.mT)  # Lᵀ L u
        return torch.cat([2 * pulled, -metric], -1), torch.cat([v, _outer(v, v)], -1)


class KernelMixture(Mechanism):
    """`learned_kernel`, with s added to the logits of its weights."""

    def __init__(self, heads: int, dim: int) -> None:
        super().__init__(heads, dim)
        self.kernel = LearnedKernel(heads, dim, settings := LearnedKernel.Settings())
        self.numbers = settings.kernels

    def score_formula(self) -> Score:
        return _kernel_mixture.of(self.kernel.logits, self.kernel.log_lengths)


class Curvature(Mechanism):
    """Hyperbolic distance, with κ·m = e^s and s kept within ±3."""

    numbers = 1

    def score_formula(self) -> Score:
        return _curvature.of()


class Selection(Mechanism):
    """A softmax of s over −‖δ‖₁, −‖δ‖²/4 and u·v, which have about equal spread."""

    numbers = 3

    def score_formula(self) -> Score:
        return _selection.of()


MECHANISMS: dict[str, type[Mechanism]] = {
    "selector": Selection,
    "metric": DiagonalMetric,
    "coordinates": CoordinateMap,
    "kernel": KernelMixture,
    "curvature": Curvature,
}


def _bounded(s: Tensor) -> Tensor:
    return 3 * (s / 3).tanh()


def _outer(x: Tensor, y: Tensor) -> Tensor:
    return (x.unsqueeze(-1) * y.unsqueeze(-2)).flatten(-2)
