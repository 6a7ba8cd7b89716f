"""Training a fit under other round-off, to see how far that alone can move it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from geoaft.tasks.task import trainable
from geoaft.training.cell import Fit, Trainer
from geoaft.training.fitting import Fits

_GRADIENT_ERROR = 2**-17
"""Of a tensor's largest entry. It is 64 of float32's last places, as long sums lose several."""


class NoisyTrainer(Trainer):
    """Each gradient gets an error of the size that another order of its sums would give."""

    draws = 0

    def untrained(self, batch: Sequence[Fit]) -> Fits:
        fits = super().untrained(batch)
        self.draws += 1
        generator = torch.Generator().manual_seed(self.draws)

        def disturb(gradient: Tensor) -> Tensor:
            by_fit = gradient.reshape(len(batch), -1)
            noise = torch.rand(by_fit.shape, generator=generator).to(gradient) * 2 - 1
            size = by_fit.abs().amax(1, keepdim=True) * _GRADIENT_ERROR
            return gradient + (noise * size).view(gradient.shape)

        for parameter in trainable(fits.model):
            parameter.register_hook(disturb)
        return fits
