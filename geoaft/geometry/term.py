"""A trainable term that is added to attention scores."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from geoaft.geometry.forms import Form, Fused
from geoaft.geometry.heads import centre, centred_sd, pair_dot
from geoaft.geometry.support import EVERY_KEY, Support


class ScoreTerm(nn.Module):
    """A term that starts at zero. Every parameter and buffer has heads as its first axis.

    q and k are (batch, heads, tokens, head_dim). A mask is boolean, True where a query may attend,
    and broadcasts to (batch, heads, queries, keys).
    """

    scale: Tensor
    """c: the constant that puts the term on the base scores' scale. It is 1 until calibrated."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(heads))

    def form(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Form:
        """The term up to a row constant. Call it under `full_precision`."""
        raise NotImplementedError

    def fused(self, q: Tensor, k: Tensor, support: Support) -> Fused | None:
        """The same term for the fused kernels, if it has a formula. k may have fewer heads."""
        return None

    def unit_scores(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Tensor:
        """The scores with α = c = 1."""
        raise NotImplementedError

    def measure(self, q: Tensor, k: Tensor, support: Support) -> None:
        """The first half of calibration: note anything that the unit scores depend on."""

    def fit_scale(self, q: Tensor, k: Tensor, support: Support, base: Tensor) -> None:
        """The second half."""
        self.scale.copy_(matching_scale(base, self.unit_scores(q, k, support), support.mask))

    def settle(self, q: Tensor, k: Tensor, mask: Tensor | None = None) -> None:
        """Take the final form after training, given training inputs."""

    def identifiable(self, q: Tensor, k: Tensor) -> dict[str, Tensor]:
        """What data like these can determine: a number, or a matrix up to scale, per head."""
        return {}

    def forward(self, q: Tensor, k: Tensor, mask: Tensor | None = None) -> Tensor:
        """The term, centred over each query's valid keys and 0 elsewhere, in at least float32."""
        support = Support(mask)
        with full_precision(q, k) as (q, k):
            return centre(self.form(q, k, support).scores().expand(*q.shape[:3], -1), mask)

    @torch.no_grad()
    def calibrate(
        self,
        q: Tensor,
        k: Tensor,
        mask: Tensor | None = None,
        *,
        scale: float | None = None,
        bias: Tensor | None = None,
    ) -> None:
        """Set c to the SD of the centred base scores over the SD of the centred term, per head.

        The base scores are scale · q·k + bias, and `scale` is 1/√head_dim by default. Pairs that
        `bias` masks are left out.
        """
        support = Support(mask, bias=bias)
        with full_precision(q, k) as (q, k):
            base = pair_dot(q, k) * (q.shape[-1] ** -0.5 if scale is None else scale)
            self.measure(q, k, support)
            self.fit_scale(q, k, support, base if bias is None else base + bias)


def matching_scale(base: Tensor, scores: Tensor, mask: Tensor | None) -> Tensor:
    """The ratio of centred SDs. Where either is zero up to round-off there is none, and it is 1."""
    ratio = _sd_above_round_off(base, mask) / _sd_above_round_off(scores.expand_as(base), mask)
    return ratio.where(ratio.isfinite() & (ratio > 0), 1)


def _sd_above_round_off(scores: Tensor, mask: Tensor | None) -> Tensor:
    valid = scores if mask is None else scores.where(mask, 0)
    if not valid.isfinite().all():
        raise ValueError("calibration needs finite queries and keys")
    sd = centred_sd(scores, mask)
    return sd.where(sd > 64 * torch.finfo(sd.dtype).eps * valid.abs().amax((0, 2, 3)), 0)


@contextmanager
def full_precision(q: Tensor, k: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Give q and k in at least float32, with autocast off: distances cancel in half precision."""
    dtype, device = torch.promote_types(q.dtype, torch.float32), q.device.type
    with (
        torch.autocast(device, enabled=False)
        if torch.is_autocast_enabled(device)
        else nullcontext()
    ):
        yield q.to(dtype), k.to(dtype)
