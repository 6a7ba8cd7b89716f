"""The training loop: steps, curves, the best checkpoint, and resuming."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from time import monotonic
from typing import Any

import torch
from torch import Tensor

from geoaft.training.checkpoints import Checkpoints
from geoaft.training.fitting import Fits, Weights
from geoaft.training.scoring import Scoring

Point = tuple[int, str, str, list[float]]
"""A step, a split, a metric, and each fit's value there."""

SECONDS_BETWEEN_CHECKPOINTS = 120
_LOSS_POINTS = 20


@dataclass
class _State:
    """All that the loop carries from step to step, beside the model and the optimiser."""

    step: int = 0
    losses: list[Tensor] = field(default_factory=list)
    """Since the curve's last point."""
    curve: list[Point] = field(default_factory=list)
    best_scores: dict[int, float] = field(default_factory=dict)
    best_weights: dict[int, Weights] = field(default_factory=dict)


def train(
    fits: Fits,
    scoring: Scoring,
    checkpoints: Checkpoints,
    name: str,
    report: Callable[[Tensor], None],
) -> list[Point]:
    """Leave each fit at the checkpoint that its recipe keeps, and return the curves.

    The last step's validation scores are left to the caller, unless the best is to be kept.
    """
    recipe, state, saved_at = fits.recipe, _resumed(fits, checkpoints.load(name)), monotonic()
    plotted, evaluated = (
        _spaced(count, fits.steps) for count in (_LOSS_POINTS, recipe.evaluations)
    )
    for loss in fits.stepping(state.step):
        state.step += 1
        state.losses.append(loss)
        if state.step in plotted:
            if loss.numel() == len(fits.methods):
                mean = torch.stack(state.losses).mean(0).flatten().tolist()
                state.curve.append((state.step, "train", "loss", mean))
            state.losses.clear()
        if state.step in evaluated and (state.step < fits.steps or recipe.keep == "best"):
            _validate(fits, scoring, state)
        if monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            checkpoints.save(name, (vars(state), fits.weights(), fits.optimiser.state_dict()))
            saved_at = monotonic()
        report(loss)
    for fit, weights in state.best_weights.items():
        fits.load(weights, fit)
    return state.curve


def _resumed(fits: Fits, saved: Any) -> _State:
    if saved is None:
        return _State()
    state, weights, optimiser = saved
    fits.optimiser.load_state_dict(optimiser)
    fits.load(weights)
    return _State(**state)


def _spaced(count: int, steps: int) -> set[int]:
    return {ceil(steps * number / count) for number in range(1, count + 1)}


@torch.no_grad()
def _validate(fits: Fits, scoring: Scoring, state: _State) -> None:
    """A tie keeps the earlier checkpoint, and one that is not finite is never kept."""
    means = scoring.means(fits.problem.evaluate(fits.model, fits.problem.validation), "validation")
    state.curve += [(state.step, "validation", name, each.tolist()) for name, each in means.items()]
    if fits.recipe.keep == "best":
        signed = means[scoring.selects_by] * scoring.metrics[scoring.selects_by].sign
        is_finite = torch.stack(list(means.values())).isfinite().all(0)
        for fit, score in enumerate(signed.tolist()):
            if is_finite[fit] and score > state.best_scores.get(fit, -torch.inf):
                state.best_scores[fit], state.best_weights[fit] = score, fits.weights(fit)
