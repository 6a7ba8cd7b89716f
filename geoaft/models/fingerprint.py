"""Recognising the base model that an adapter was trained on, in whichever precision it loads."""

import math
from collections.abc import Container
from typing import Annotated, Self

import torch
from pydantic import Field
from torch import Tensor
from transformers import PreTrainedModel

from geoaft.errors import InputError
from geoaft.models.integrations import accelerate
from geoaft.models.sites import find_sites
from geoaft.models.unwrapping import own_slots
from geoaft.options import Options

_SAMPLES = 64
_COLUMNS, _PROJECTIONS = 16, 4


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
    sketches: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """Of each tensor outside those sums, such as the embeddings. Format 1 has none."""

    @classmethod
    def of(cls, model: PreTrainedModel, skipping: Container[str]) -> Self:
        """`skipping` names the tensors that the adapter replaces."""
        sites = find_sites(model)
        blocks = tuple(f"{site.block}." for site in sites)
        sums, round_off = torch.zeros(_SAMPLES, dtype=torch.float64), 0.0
        sketches = {}
        for name, slot in own_slots(model).items():
            if name in skipping or not slot.tensor.numel():
                continue
            tensor = accelerate.value(*slot)
            if tensor.dim() == 2 and name.startswith(blocks):
                spaced = torch.arange(_SAMPLES) * (tensor.numel() - 1) // (_SAMPLES - 1)
                sums += tensor.dequantize().flatten()[spaced].cpu()
                if tensor.is_floating_point():
                    round_off = max(round_off, torch.finfo(tensor.dtype).eps)
            elif tensor.is_floating_point():
                sketches[name.removeprefix(f"{model.base_model_prefix}.")] = _sketch(tensor)
        shape = {key: getattr(sites[0], key) for key in ("width", "heads", "key_heads", "head_dim")}
        for site in sites:
            shape[f"{site.name.rpartition('.')[0]} layers"] = site.layer + 1
        return cls(
            name=model.name_or_path,
            model_type=model.config.model_type,
            shape=shape,
            sums=tuple(sums.tolist()),
            round_off=round_off,
            sketches=sketches,
        )

    def check_type(self, model_type: str) -> None:
        if model_type != self.model_type:
            raise InputError(
                f"the adapter is for the {self.model_type} architecture, and this model is "
                f"{model_type}; {self._advice()}"
            )

    def check_shape(self, given: Self) -> None:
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
        for name in sorted(self.sketches.keys() & given.sketches.keys()):
            (norm, *saved_sketch), (_, *found_sketch) = self.sketches[name], given.sketches[name]
            change = math.dist(saved_sketch, found_sketch) / math.sqrt(_PROJECTIONS)
            # The floor is for values too small for half precision's exponent.
            if change > 4 * tolerance * max(norm, 1e-2):
                raise InputError(
                    f"this model's {name} differs from the one that the adapter was saved with; "
                    f"{self._advice()}, changed as it was for training, or pass check_base=False"
                )

    def _advice(self) -> str:
        return f"load it onto {self.name or 'the model that it was trained on'}"


def _sketch(tensor: Tensor) -> tuple[float, ...]:
    """The norm of a few columns of every row, then sums of them with fixed, scattered weights.

    Each sum moves by about the norm of a change, so one replaced row of an embedding shows.
    """
    rows = tensor.dequantize().reshape(len(tensor) if tensor.dim() else 1, -1)
    values = rows[:, :: math.ceil(rows.shape[1] / _COLUMNS)].cpu().double().flatten()
    values = values.nan_to_num(0, 0, 0)
    squares = torch.arange(1, len(values) + 1, dtype=torch.float64).square()
    sums = [(squares * n).cos() @ values for n in range(1, _PROJECTIONS + 1)]
    return tuple(float(f"{float(number):.9g}") for number in (values.norm(), *sums))
