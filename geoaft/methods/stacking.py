"""Many fits as one model. Small fits are all dispatch overhead, so a batch costs little more."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import nn


def stack[Model: nn.Module](models: Sequence[Model]) -> Model:
    """Join models of one shape along the first axis of every parameter and buffer.

    One model is its own stack, and may have any shape.
    """
    if len(models) == 1:
        return models[0]
    stacked = deepcopy(models[0])
    states = [model.state_dict() for model in models]
    for name, tensor in stacked.state_dict(keep_vars=True).items():
        tensor.data = torch.cat([state[name] for state in states])
    return stacked
