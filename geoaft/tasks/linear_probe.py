"""Logistic regression on fixed features, by L-BFGS."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Split = tuple[Tensor, Tensor]
"""Features (examples, d), with coordinates of about size 1, and their labels."""
Loss = Callable[[Tensor, Tensor], Tensor]

PENALTIES = (1.0, 0.1, 0.01, 0.001, 0.0001)
_ITERATIONS = 100


def fit_probe(train: Split, validation: Split, classes: int, loss: Loss) -> tuple[Tensor, Tensor]:
    """The weight and bias, at the penalty whose loss is lowest on validation."""
    fits = [regress(train, classes, penalty, loss) for penalty in PENALTIES]
    return min(
        fits, key=lambda fit: loss(functional.linear(validation[0], *fit), validation[1]).item()
    )


@torch.enable_grad()
def regress(
    train: Split, classes: int, penalty: float, loss: Loss = functional.cross_entropy
) -> tuple[Tensor, Tensor]:
    """The weight and bias that minimise the mean loss + penalty · ‖weight‖² / 2."""
    features, labels = train
    weight = features.new_zeros(classes, features.shape[1], requires_grad=True)
    bias = features.new_zeros(classes, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        total = loss(functional.linear(features, weight, bias), labels)
        total = total + penalty / 2 * weight.square().sum()
        total.backward()
        return total.detach()

    optimiser.step(objective)
    return weight.detach(), bias.detach()
