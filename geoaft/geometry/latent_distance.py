"""A trainable distance between predicted and target latents, as a loss that cannot collapse."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from geoaft.geometry.heads import centred_sd, squared_distance
from geoaft.geometry.residual import GeometryResidual
from geoaft.geometry.support import EVERY_KEY
from geoaft.geometry.term import full_precision

Fixed = Literal["l2", "smooth_l1", "cosine"]

FIXED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l2": lambda a, b: (a - b).square().mean(-1),
    "smooth_l1": lambda a, b: functional.smooth_l1_loss(a, b, reduction="none").mean(-1),
    "cosine": lambda a, b: 1 - functional.cosine_similarity(a, b, dim=-1),
}
_CANDIDATES = 128


class LatentDistance(nn.Module):
    """D(p, t) = mean (p − t)² + α · c · (g(Pt, Pt) − g(Pp, Pt)), with α = 0 at the start.

    A distance that is trained to be small closes its gate or shrinks P, and learns nothing. So
    the loss has D's value and gives the latents D's gradient, while the geometry gets the
    gradient of another job: to pick each prediction's own target among others of the batch. D is
    rescaled to the fixed distance's spread, so its weight against other losses does not drift.

    `family`, `dim` and `settings` are as in `GeometryResidual`. The first batch calibrates c.
    """

    is_calibrated: Tensor

    def __init__(
        self, family: str | GeometryResidual, width: int, dim: int = 8, **settings: Any
    ) -> None:
        super().__init__()
        if isinstance(family, str):
            family = GeometryResidual(family, 1, width, dim, tied=True, **settings)
        self.distances = _Distances(family)
        self.log_sharpness = nn.Parameter(torch.zeros(()))
        self.register_buffer("is_calibrated", torch.tensor(False))

    @property
    def residual(self) -> GeometryResidual:
        return self.distances.residual

    def forward(self, predicted: Tensor, target: Tensor) -> Tensor:
        """The mean distance, for two tensors of one shape (…, width)."""
        if predicted.shape != target.shape:
            raise ValueError(f"shapes differ: {tuple(predicted.shape)}, {tuple(target.shape)}")
        with full_precision(predicted, target) as latents:
            predicted, target = (x.reshape(-1, x.shape[-1]) for x in latents)
            stride = -(-len(target) // _CANDIDATES)
            fixed, learned = self._scores(predicted.detach()[::stride], target.detach()[::stride])
            matching = -(learned[0, 0] * self.log_sharpness.exp()).log_softmax(-1).diagonal().mean()
            size = (centred_sd(fixed) / centred_sd(learned)).detach().nan_to_num(1, 1)[0]
            still = {name: value.detach() for name, value in self.distances.named_parameters()}
            distances: Tensor = functional_call(self.distances, still, (predicted, target))
            return size * distances.mean() + (matching - matching.detach())

    def _scores(self, predicted: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Minus the fixed distance and minus D, for all pairs and up to a constant per row."""
        q, k = predicted[None, None], target[None, None]
        fixed = squared_distance(q, k) / -q.shape[-1]
        if not self.is_calibrated:
            with torch.no_grad():
                self.residual.measure(q, k, EVERY_KEY)
                self.residual.fit_scale(q, k, EVERY_KEY, fixed)
                self.is_calibrated.fill_(True)
        return fixed, fixed + self.residual.form(q, k).scores()


class _Distances(nn.Module):
    """D for each row of (pairs, width), with every gradient that it has. It is no safe loss."""

    def __init__(self, residual: GeometryResidual) -> None:
        super().__init__()
        self.residual = residual

    def forward(self, predicted: Tensor, target: Tensor) -> Tensor:
        q = torch.stack([target, predicted], 1).unsqueeze(1)
        itself, found = self.residual.unit_scores(q, target[:, None, None]).view(-1, 2).unbind(1)
        return FIXED["l2"](predicted, target) + self.residual.weight(q) * (itself - found)
