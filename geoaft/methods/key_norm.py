"""`key_norm`: base − b‖k‖². It rules out gains that are only "use Euclidean distance"."""

import torch
from torch import Tensor, nn

from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import squared_norm
from geoaft.geometry.support import EVERY_KEY, Support
from geoaft.geometry.term import ScoreTerm
from geoaft.methods.lora import BesideLoRA


class KeyNormTerm(ScoreTerm):
    """b = α · c, calibrated like the gated residual so that the same learning rates suit it."""

    def __init__(self, heads: int) -> None:
        super().__init__(heads)
        self.gate = nn.Parameter(torch.zeros(heads))

    def form(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Form:
        return Bilinear(None, None, squared_norm(k) * -(self.gate * self.scale).unsqueeze(-1))

    def unit_scores(self, q: Tensor, k: Tensor, support: Support = EVERY_KEY) -> Tensor:
        return -squared_norm(k).unsqueeze(-2)


class KeyNorm(BesideLoRA):
    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> ScoreTerm:
        return KeyNormTerm(heads)
