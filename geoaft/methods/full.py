"""`full`: every weight trains, the embeddings too."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

from geoaft.methods.method import Method
from geoaft.options import Start


class Full(Method):
    lr: Annotated[float, Start, Field(gt=0)] = 0.00003

    def needs_whole_model(self) -> bool:
        return True

    def reads_weights(self) -> bool:
        return False

    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        return model.requires_grad_()  # type: ignore[no-any-return]
