"""The one interface of GeoAFT, comparators and controls."""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import (
    Field,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from torch import nn

from geoaft.errors import InputError
from geoaft.geometry.term import ScoreTerm
from geoaft.options import Options, Start


def _number_or_full(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        raise InputError(
            f"expected a whole number from 1 to 4096, or 'full'; got {value!r}"
        ) from None


Size = Annotated[PositiveInt, Field(le=4096)]
Width = Annotated[Size | Literal["full"], WrapValidator(_number_or_full)]
"""A number of dimensions, or `full` for as many as the head has."""


class Method(Options):
    """A way to change attention scores: a linear update to Q and to K, a score term, or both.

    Its fields are its options. What it builds changes nothing until it is trained.
    """

    lr: Annotated[float, Start, Field(gt=0)] = 0.01
    """Adam's peak learning rate."""

    def update(self, inputs: int, outputs: int, generator: torch.Generator) -> nn.Module | None:
        """x (batch, 1, tokens, inputs) → what to add to one projection, Q or K."""
        return None

    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> ScoreTerm | None:
        return None

    def join_layers(self, terms: Sequence[ScoreTerm]) -> None:
        """Make one model's terms share whatever this method shares between layers."""


def dimensions(width: Width, head_dim: int) -> int:
    return head_dim if width == "full" else width
