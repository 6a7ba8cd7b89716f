"""AdamW under a recipe: torch's for one fit, and ours for a stack of fits."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from geoaft.geometry.family import Family
from geoaft.tasks.recipe import Recipe
from geoaft.tasks.task import trainable

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


class Group(NamedTuple):
    """How a parameter trains."""

    own_rate: float | None
    """In place of the method's."""
    first_step: int
    """It is held still before this."""
    weight_decay: float


def parameter_groups(
    model: nn.Module, own_rates: Mapping[nn.Module, float], recipe: Recipe, steps: int
) -> dict[nn.Parameter, Group]:
    rates = {p: rate for module, rate in own_rates.items() for p in module.parameters()}
    families = (module for module in model.modules() if isinstance(module, Family))
    held = {p: share for family in families for p, share in family.held_parameters().items()}
    return {
        p: Group(rates.get(p), round(steps * held.get(p, 0)), recipe.weight_decay * (p.dim() > 1))
        for p in trainable(model)
    }


class Optimiser(Protocol):
    def step(self, gradients: Sequence[Tensor], step: int, share_of_peak: float) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class SingleAdamW:
    def __init__(self, groups: dict[nn.Parameter, Group], rate: float, clip: float | None) -> None:
        members = defaultdict(list)
        for parameter, group in groups.items():
            members[group].append(parameter)
        self.parameters, self.groups, self.rate, self.clip = list(groups), list(members), rate, clip
        self.adam = torch.optim.AdamW(
            [{"params": own, "weight_decay": group.weight_decay} for group, own in members.items()],
            fused=True,
        )
        self.state_dict, self.load_state_dict = self.adam.state_dict, self.adam.load_state_dict

    def step(self, gradients: Sequence[Tensor], step: int, share_of_peak: float) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            # The fused step reads both as flat memory, and clipping writes into the gradient.
            is_own = gradient.stride() == parameter.stride() and gradient._base is None
            parameter.grad = gradient if is_own else torch.empty_like(parameter).copy_(gradient)
        if self.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True)
        for group, settings in zip(self.groups, self.adam.param_groups, strict=True):
            settings["lr"] = (
                (group.own_rate or self.rate) * share_of_peak * (step >= group.first_step)
            )
        self.adam.step()
        self.adam.zero_grad()


class StackedAdamW:
    """`torch.optim` has one rate per tensor, where a stacked model needs one per row.

    The parameters become views of one flat tensor, so a step is a few operations in all. Nothing
    is shared between fits: each is clipped by its own norm, and no fit's NaN reaches another.
    """

    def __init__(
        self, groups: dict[nn.Parameter, Group], rates: Tensor, clip: float | None
    ) -> None:
        self.flat, self.clip, self.fits = _flatten(list(groups)).detach(), clip, len(rates)
        sizes = [parameter.numel() for parameter in groups]
        for parameter, view in zip(groups, self.flat.split(sizes), strict=True):
            parameter.data = view.view(parameter.shape)

        def by_element(values: Sequence[float]) -> Tensor:
            return torch.tensor(values).repeat_interleave(torch.tensor(sizes)).to(self.flat.device)

        fits = torch.arange(self.fits)
        self.owners = torch.cat([fits.repeat_interleave(n // self.fits) for n in sizes])
        self.owners = self.owners.to(self.flat.device)
        own = by_element([group.own_rate or 0.0 for group in groups.values()])
        self.peak = own.where(own > 0, rates.to(own.device)[self.owners])
        self.first_step = by_element([group.first_step for group in groups.values()])
        self.last_release = max(group.first_step for group in groups.values())
        decays = [group.weight_decay for group in groups.values()]
        self.decay = by_element(decays) if any(decays) else None
        self.mean, self.square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)

    def step(self, gradients: Sequence[Tensor], step: int, share_of_peak: float) -> None:
        grad = _flatten(gradients)
        if self.clip:
            norms = grad.new_zeros(self.fits).index_add_(0, self.owners, grad.square()).sqrt()
            grad *= (self.clip / (norms + 1e-6)).clamp(max=1)[self.owners]
        rates = self.peak * (self.first_step <= step) if step < self.last_release else self.peak
        if self.decay is not None:
            self.flat.mul_(1 - share_of_peak * rates * self.decay)
        self.mean.lerp_(grad, 1 - _BETA_1)
        self.square.mul_(_BETA_2).addcmul_(grad, grad, value=1 - _BETA_2)
        unbias = math.sqrt(1 - _BETA_2 ** (step + 1))
        size = share_of_peak * unbias / (1 - _BETA_1 ** (step + 1))
        spread = self.square.sqrt().add_(_EPSILON * unbias)
        self.flat.addcdiv_(self.mean * rates, spread, value=-size)

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self.mean, "square": self.square}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.mean.copy_(state["mean"])
        self.square.copy_(state["square"])


def _flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])
