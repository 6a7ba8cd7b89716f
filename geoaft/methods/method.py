"""The one interface of GeoAFT, comparators and controls."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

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


def number_or(word: str) -> Callable[[object, ValidatorFunctionWrapHandler], object]:
    """One message for a `Size` or a word, in place of one for each."""

    def check(value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise InputError(
                f"expected a whole number from 1 to 4096, or {word!r}; got {value!r}"
            ) from None

    return check


class Budget:
    """Marks an option that a method's parameters grow in proportion to."""


Part = Literal["a model's layers", "a predictor", "the score of frozen features"]
Size = Annotated[PositiveInt, Field(le=4096)]
Width = Annotated[Size | Literal["full"], WrapValidator(number_or("full"))]
"""A number of dimensions, or `full` for as many as the head has."""


class Method(Options):
    """A way to change attention scores: a linear update to Q and to K, a score term, or both.

    Its fields are its options. What it builds changes nothing until it is trained.
    """

    needs: ClassVar[Part | None] = None
    """What a task must have for this method to change, beyond queries and keys."""

    lr: Annotated[float, Start, Field(gt=0)] = 0.01
    """Adam's peak learning rate."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.wraps():
            cls.needs = "a model's layers"

    @classmethod
    def wraps(cls) -> bool:
        return cls.wrap is not Method.wrap

    def update(self, inputs: int, outputs: int, generator: torch.Generator) -> nn.Module | None:
        """x (batch, 1, tokens, inputs) → what to add to one projection, Q or K."""
        return None

    def term(self, heads: int, head_dim: int, generator: torch.Generator) -> ScoreTerm | None:
        return None

    def join_layers(self, terms: Sequence[ScoreTerm]) -> None:
        """Make one model's terms share whatever this method shares between layers."""

    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        """Change a transformers model in any other way. What then requires a gradient trains."""
        return model  # type: ignore[no-any-return]

    def role(self) -> str | None:
        """The built-in kind that a report should line it up with, if that is not its own."""
        return None

    def needs_whole_model(self) -> bool:
        """Whether `wrap` gets the embeddings and every layer, whatever the regime's `layers`."""
        return False

    def reads_weights(self) -> bool:
        """Whether `wrap` may need the weights' values, as PiSSA does, and not only their shapes."""
        return self.wraps()

    def changes_attention(self) -> bool:
        return type(self).term is not Method.term or type(self).update is not Method.update

    def trains_with_dropout(self) -> bool:
        """Whether the modules that `wrap` adds are in train mode during training steps."""
        return True

    def scaled(self, budget: float) -> Self:
        """The same method with about this multiple of its parameters."""
        fields = type(self).model_fields
        sizes = {name: getattr(self, name) for name in fields if Budget in fields[name].metadata}
        numbers = {name: size for name, size in sizes.items() if isinstance(size, int) and size}
        return self.model_copy(update={k: max(1, round(n * budget)) for k, n in numbers.items()})


def dimensions(width: Width, head_dim: int) -> int:
    return head_dim if width == "full" else width
