"""Training a batch of fits, and scoring them so that none is dropped."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.kernels.centring import centring
from geoaft.methods.method import Method
from geoaft.methods.stacking import stack
from geoaft.tasks.recipe import Recipe
from geoaft.tasks.streams import global_generator
from geoaft.tasks.task import Problem, trainable
from geoaft.training.optimisers import Optimiser, SingleAdamW, StackedAdamW, parameter_groups

Weights = dict[str, Tensor]
_PLAIN = Recipe()


@dataclass(frozen=True)
class Outcome:
    """Results with the fits as their first axis."""

    metrics: dict[str, Tensor]
    description: dict[str, Tensor]
    diverged: Tensor


class Fits:
    """One fit for each of a problem's streams. The methods may differ only in how they start."""

    def __init__(
        self,
        problem: Problem,
        methods: Sequence[Method],
        steps: int,
        recipe: Recipe = _PLAIN,
        seed: int | None = None,
    ) -> None:
        """`seed`, for dropout, is given where a task trains its fits one at a time."""
        self.problem, self.methods, self.recipe, self.seed = problem, methods, recipe, seed
        self.model = self._untrained()
        self.parameters = trainable(self.model)
        self.steps = steps if self.parameters else 0

    @cached_property
    def optimiser(self) -> Optimiser:
        own_rates, clip = self.problem.own_rates(self.model), self.recipe.clip
        groups = parameter_groups(self.model, own_rates, self.recipe, self.steps)
        if self.seed is not None:
            return SingleAdamW(groups, self.methods[0].lr, clip)
        return StackedAdamW(groups, torch.tensor([method.lr for method in self.methods]), clip)

    def stepping(self, start: int = 0) -> Iterator[Tensor]:
        """Train from this step on, pausing after each with its loss."""
        count = self.recipe.accumulate
        batches = islice(self.problem.batches(), start * count, None)
        for step in range(start, self.steps):
            optimiser = self.optimiser  # a stack's parameters move into it before their first use
            loss, *gradients = self._descent(next(batches), step * count)
            for number in range(1, count):
                more = self._descent(next(batches), step * count + number)
                loss, *gradients = (a + b for a, b in zip((loss, *gradients), more, strict=True))
            optimiser.step(gradients, step, self.recipe.rate_at(step, self.steps))
            yield loss

    def train(self) -> None:
        for _ in self.stepping():
            pass

    def weights(self, fit: int | None = None) -> Weights:
        """A copy of what training changes, of all the fits or of one."""
        tensors = self.problem.checkpoint(self.model)
        return {name: self._part(each, fit).detach().clone() for name, each in tensors.items()}

    @torch.no_grad()
    def load(self, weights: Weights, fit: int | None = None) -> None:
        for name, tensor in self.problem.checkpoint(self.model).items():
            self._part(tensor, fit).copy_(weights[name])

    def _part(self, tensor: Tensor, fit: int | None) -> Tensor:
        is_whole = fit is None or len(self.methods) == 1
        return tensor if is_whole else tensor.chunk(len(self.methods))[fit or 0]

    def _descent(self, batch: Any, number: int) -> tuple[Tensor, ...]:
        """One batch's share of a step's loss, and then of its gradients."""
        device = self.parameters[0].device
        if self.seed is not None:
            global_generator(device).manual_seed(hash((self.seed, number)) % 2**63)
        with (
            torch.autocast(device.type, torch.bfloat16) if self.recipe.autocast else nullcontext(),
            centring(self.recipe.centre_keys),
        ):
            loss = self.problem.training_loss(self.model, batch)
        if self.recipe.accumulate > 1:
            loss = loss / self.recipe.accumulate
        gradients = torch.autograd.grad(loss.sum(), self.parameters, materialize_grads=True)
        return loss.detach(), *gradients

    @torch.no_grad()
    def score(self, split: Any) -> Outcome:
        """A fit with any value that is not finite has diverged, and scores as it did untrained."""
        self.problem.settle(self.model)
        metrics, description = self._measure(split)
        diverged = self._not_finite(metrics, description)
        if diverged.any():
            self._restart(diverged)
            metrics, description = self._measure(split)
            if self._not_finite(metrics, description).any():
                raise InputError("even the unadapted model has no finite score; check this regime")
        return Outcome(metrics, description, diverged)

    def _untrained(self) -> nn.Module:
        return stack([self.problem.model(method, fit) for fit, method in enumerate(self.methods)])

    def _restart(self, fits: Tensor) -> None:
        untrained = self._untrained()
        self.problem.settle(untrained)
        if fits.all():
            self.model = untrained
            return
        starts = untrained.state_dict()
        for name, tensor in self.model.state_dict().items():
            rows = fits.repeat_interleave(len(tensor) // len(fits))
            tensor[rows] = starts[name][rows]

    def _not_finite(self, *measured: dict[str, Tensor]) -> Tensor:
        tensors = [*trainable(self.model), *(t for each in measured for t in each.values())]
        finite = [
            tensor.reshape(len(self.methods), -1).isfinite().all(1).cpu() for tensor in tensors
        ]
        return ~torch.stack(finite).all(0)

    def _measure(self, split: Any) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        return self.problem.evaluate(self.model, split), self.problem.describe(self.model)
