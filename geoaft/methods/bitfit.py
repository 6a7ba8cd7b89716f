"""`bitfit`: every bias of the model trains, and nothing else (Ben Zaken et al., 2022)."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

from geoaft.errors import InputError
from geoaft.methods.full import Full
from geoaft.options import Start


class BitFit(Full):
    lr: Annotated[float, Start, Field(gt=0)] = 0.001

    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        biases = [p for name, p in model.named_parameters() if name.endswith(".bias")]
        if not biases:
            raise InputError("this model has no biases to train; leave the method out here")
        for bias in biases:
            bias.requires_grad_()
        return model  # type: ignore[no-any-return]
