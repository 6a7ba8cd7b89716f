"""Training a batch of fits, and scoring them so that none is dropped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.methods.method import Method
from geoaft.methods.stacking import stack
from geoaft.tasks.task import Problem, trainable
from geoaft.training.adam import StackedAdam


@dataclass(frozen=True)
class Outcome:
    """Results with the fits as their first axis."""

    metrics: dict[str, Tensor]
    description: dict[str, Tensor]
    diverged: Tensor


class Fits:
    """One fit for each of a problem's streams. The methods may differ only in how they start."""

    def __init__(self, problem: Problem, methods: Sequence[Method], steps: int) -> None:
        self.problem = problem
        self.rates = torch.tensor([method.lr for method in methods])
        self.methods = methods
        self.model = self._untrained()
        self.steps = steps if trainable(self.model) else 0

    def stepping(self) -> Iterator[None]:
        """Train, pausing after each step."""
        if self.steps:
            optimiser = StackedAdam(self.model, self.rates, self.steps)
            for batch in islice(self.problem.batches(), self.steps):
                optimiser.step(self.problem.training_loss(self.model, batch))
                yield

    def train(self) -> None:
        for _ in self.stepping():
            pass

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
        finite = [tensor.reshape(len(self.rates), -1).isfinite().all(1).cpu() for tensor in tensors]
        return ~torch.stack(finite).all(0)

    def _measure(self, split: Any) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        return self.problem.evaluate(self.model, split), self.problem.describe(self.model)
