"""Adam with cosine decay, for stacked fits that each have their own learning rate."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from geoaft.tasks.task import trainable

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


class StackedAdam:
    """`torch.optim` has one rate per tensor, where a stacked model needs one per row.

    The parameters become views of one flat tensor, so a step is a few operations in all. Nothing
    is shared between fits: there is no clipping, and no fit's NaN reaches another. A module may
    have an `own_rate` for its parameters, and keep some of them `held` for a share of the steps.
    """

    def __init__(self, model: nn.Module, rates: Tensor, steps: int) -> None:
        self.parameters = trainable(model)
        self.flat = _flatten(self.parameters).detach()
        sizes = [parameter.numel() for parameter in self.parameters]
        for parameter, view in zip(self.parameters, self.flat.split(sizes), strict=True):
            parameter.data = view.view(parameter.shape)
        owners = {
            parameter: (module, name)
            for module in model.modules()
            for name, parameter in module.named_parameters(recurse=False)
        }
        peaks, held = [], []
        for (module, name), size in zip(
            map(owners.__getitem__, self.parameters), sizes, strict=True
        ):
            own = getattr(module, "own_rate", None)
            peaks.append(
                torch.full((size,), own) if own else rates.repeat_interleave(size // len(rates))
            )
            held.append(round(steps * getattr(module, "held", {}).get(name, 0)))
        self.peak = torch.cat(peaks).to(self.flat.device)
        self.releases = set(held)
        self.first_step = (
            torch.tensor(held).repeat_interleave(torch.tensor(sizes)).to(self.flat.device)
        )
        self.rates = torch.zeros_like(self.peak)
        self.mean, self.square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.steps, self.taken = steps, 0

    def step(self, loss: Tensor) -> None:
        grad = _flatten(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        if self.taken in self.releases:
            self.rates = self.peak * (self.first_step <= self.taken)
        decay = (1 + math.cos(math.pi * self.taken / self.steps)) / 2
        self.taken += 1
        self.mean.lerp_(grad, 1 - _BETA_1)
        self.square.mul_(_BETA_2).addcmul_(grad, grad, value=1 - _BETA_2)
        unbias = math.sqrt(1 - _BETA_2**self.taken)
        size = decay * unbias / (1 - _BETA_1**self.taken)
        spread = self.square.sqrt().add_(_EPSILON * unbias)
        self.flat.addcdiv_(self.mean * self.rates, spread, value=-size)


def _flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])
