"""`geoaft_all_linear`: the gated residual, beside a LoRA on every linear layer."""

from typing import Annotated, Any

import torch
from torch import nn

from geoaft.methods.geometry import GeoAFT
from geoaft.methods.method import Budget, Size
from geoaft.methods.peft_method import Peft


class GeoAFTWithAllLinearLoRA(GeoAFT):
    lora_rank: Annotated[Size, Budget] = 1
    """The rank of that LoRA, whose `lora_alpha` equals it."""

    def update(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        """None, since `wrap` reaches Q and K too."""

    def reads_weights(self) -> bool:
        return False

    def role(self) -> str:
        return "geoaft"

    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        size = {"r": self.lora_rank, "lora_alpha": self.lora_rank}
        lora = Peft.parse({"peft_type": "LORA", "target_modules": "all-linear"} | size)
        return lora.wrap(model, generator)
