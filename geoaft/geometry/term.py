"""A trainable term that is added to attention scores."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from geoaft.geometry.forms import Form
from geoaft.geometry.heads import centre, centred_sd, pair_dot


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

    def form(self, q: Tensor, k: Tensor) -> Form:
        """The term up to a row constant. Call it under `full_precision`."""
        raise NotImplementedError

    def unit_scores(self, q: Tensor, k: Tensor) -> Tensor | None:
        """The scores with α = c = 1, or None for a term that needs no calibration."""
        return None

    def identifiable(self) -> dict[str, Tensor]:
        """What data can determine: a number per head, or a matrix per head up to its scale."""
        return {}

    def forward(self, q: Tensor, k: Tensor, mask: Tensor | None = None) -> Tensor:
        """The term, centred over each query's valid keys and 0 elsewhere, in at least float32."""
        check_mask(mask)
        with full_precision(q, k) as (q, k):
            return centre(self.form(q, k).scores().expand(*q.shape[:3], -1), mask)

    @torch.no_grad()
    def calibrate(
        self, q: Tensor, k: Tensor, mask: Tensor | None = None, *, scale: float | None = None
    ) -> None:
        """Set c to the SD of the centred base scores over the SD of the centred term, per head.

        `scale` multiplies q·k in the base scores, and is 1/√head_dim by default. Where either SD
        is zero up to round-off, there is no ratio to take, and c is 1.
        """
        check_mask(mask)
        with full_precision(q, k) as (q, k):
            if (unit := self.unit_scores(q, k)) is None:
                return
            base = pair_dot(q, k) * (q.shape[-1] ** -0.5 if scale is None else scale)
            ratio = _sd_above_round_off(base, mask) / _sd_above_round_off(
                unit.expand_as(base), mask
            )
            self.scale.copy_(ratio.where(ratio.isfinite() & (ratio > 0), 1))


def _sd_above_round_off(scores: Tensor, mask: Tensor | None) -> Tensor:
    valid = scores if mask is None else scores.where(mask, 0)
    if not valid.isfinite().all():
        raise ValueError("calibration needs finite queries and keys")
    sd = centred_sd(scores, mask)
    return sd.where(sd > 64 * torch.finfo(sd.dtype).eps * valid.abs().amax((0, 2, 3)), 0)


def check_mask(mask: Tensor | None) -> None:
    if mask is not None and mask.dtype != torch.bool:
        raise TypeError(f"mask must be boolean, True where a query may attend; got {mask.dtype}")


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
