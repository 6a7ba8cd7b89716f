"""g(u, v) = −(Σ_r |u_r − v_r|^p)^(1/p): what `l1`, `l2` and `lp` share."""

import torch
from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.forms import Form, Norm
from geoaft.geometry.heads import each


class Minkowski(Family):
    def exponent(self, like: Tensor) -> Tensor:
        """p for each head of `like`, in its dtype."""
        raise NotImplementedError

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        """Gaps are divided by the largest, so that no power overflows or underflows at p = 8.

        Zero gaps are stepped around, not padded with an epsilon: their gradient is exactly 0.
        """
        p = each(self.exponent(u))
        pairs = zip(u.unbind(-1), v.unbind(-1), strict=True)
        gaps = [(u_r.unsqueeze(-1) - v_r.unsqueeze(-2)).abs() for u_r, v_r in pairs]
        peak = gaps[0].detach()
        for gap in gaps[1:]:
            peak = torch.maximum(peak, gap.detach())
        unit = peak.where(peak != 0, 1)
        powers = torch.zeros_like(peak)
        for gap in gaps:
            powers = powers + _power(gap / unit, p)
        return -peak * _power(powers, 1 / p)

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        return Norm(u, v, weight, self, self.exponent(u))

    def unprojected_form(
        self, q: Tensor, k: Tensor, maps: tuple[Tensor, Tensor], weight: Tensor
    ) -> Form:
        return Norm(q, k, weight, self, self.exponent(q), maps)


def _power(x: Tensor, p: Tensor) -> Tensor:
    zero = x == 0
    return (x.masked_fill(zero, 1).log() * p).exp().masked_fill(zero, 0)
