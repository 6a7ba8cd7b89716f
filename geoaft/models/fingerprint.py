"""Recognising the base model that an adapter was trained on, in whichever precision it loads."""

from collections.abc import Container
from typing import Annotated, Self

import torch
from pydantic import Field
from transformers import PreTrainedModel

from geoaft.errors import InputError
from geoaft.models.sites import find_sites
from geoaft.models.unwrapping import own_tensors
from geoaft.options import Options

_SAMPLES = 64


class Fingerprint(Options):
    """Evenly spaced entries of each matrix in the Transformer blocks, summed over the matrices.

    Unlike a hash, it moves in proportion to the weights, so rounding them can be told from
    changing them. A sum also needs no names, which transformers revises.
    """

    name: str
    model_type: str
    shape: dict[str, int]
    sums: Annotated[tuple[float, ...], Field(min_length=_SAMPLES, max_length=_SAMPLES)]
    round_off: float
    """The machine epsilon of the coarsest matrix."""

    @classmethod
    def of(cls, model: PreTrainedModel, skipping: Container[str]) -> Self:
        """`skipping` names the tensors that the adapter replaces."""
        sites = find_sites(model)
        blocks = tuple(f"{site.block}." for site in sites)
        sums, round_off = torch.zeros(_SAMPLES, dtype=torch.float64), 0.0
        for name, matrix in own_tensors(model).items():
            if matrix.dim() == 2 and name.startswith(blocks) and name not in skipping:
                spaced = torch.arange(_SAMPLES) * (matrix.numel() - 1) // (_SAMPLES - 1)
                sums += matrix.detach().dequantize().flatten()[spaced].cpu()
                if matrix.is_floating_point():
                    round_off = max(round_off, torch.finfo(matrix.dtype).eps)
        shape = {key: getattr(sites[0], key) for key in ("width", "heads", "key_heads", "head_dim")}
        for site in sites:
            shape[f"{site.role} layers"] = site.layer + 1
        return cls(
            name=model.name_or_path,
            model_type=model.config.model_type,
            shape=shape,
            sums=tuple(sums.tolist()),
            round_off=round_off,
        )

    def check_architecture(self, given: Self) -> None:
        if given.model_type != self.model_type:
            raise InputError(
                f"the adapter is for the {self.model_type} architecture, and this model is "
                f"{given.model_type}; {self._advice()}"
            )
        differences = [
            f"{key} {self.shape.get(key, 0)}, not {given.shape.get(key, 0)}"
            for key in self.shape | given.shape
            if self.shape.get(key) != given.shape.get(key)
        ]
        if differences:
            raise InputError(
                f"the adapter is for a model of another shape ({'; '.join(differences)}); "
                f"{self._advice()}"
            )

    def check_weights(self, given: Self) -> None:
        saved, found = (torch.tensor(f.sums, dtype=torch.float64) for f in (self, given))
        # Rounding moves the sums by about a fifth of the epsilon.
        tolerance = max(self.round_off, given.round_off) / 2 + 1e-6
        if (distance := (found - saved).norm()) > tolerance * saved.norm():
            raise InputError(
                f"this model's weights differ by {distance / saved.norm():.2%} from those that the "
                f"adapter was saved with; {self._advice()}, or pass check_base=False"
            )

    def _advice(self) -> str:
        return f"load it onto {self.name or 'the model that it was trained on'}"
