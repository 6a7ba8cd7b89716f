"""Which method to attach, and where."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictInt

from geoaft import registry
from geoaft.errors import InputError, under, unknown
from geoaft.methods.method import Method
from geoaft.options import Options

Role = Literal["encoder", "decoder", "cross"]
"""Bidirectional self-attention, causal self-attention, or a decoder's attention to an encoder."""

_SOME = Field(min_length=1)


class Placement(Options):
    """Where a method goes. None means everywhere."""

    layers: Annotated[tuple[StrictInt, ...], _SOME] | None = None
    """Counted from 0 within each tower's encoder and decoder; −1 is the last."""
    heads: Annotated[tuple[StrictInt, ...], _SOME] | None = None
    """Query heads, the same in every chosen layer."""
    attention: Annotated[tuple[Role, ...], _SOME] | None = None
    towers: Annotated[tuple[str, ...], _SOME] | None = None
    """The parts of a model that has several, by their model types, such as `clip_text_model`."""
    modules_to_save: tuple[str, ...] | None = None
    """Modules of the model that are trained and saved whole. None means its task head, if any."""
    allow_unchecked: StrictBool = False
    """Whether to adapt a model type that docs/models.md lists as not checked."""


@dataclass(frozen=True, init=False)
class GeoAFTConfig:
    """A method's `kind`, with that method's options and those of `Placement` as keywords.

    GeoAFTConfig(family="lp", dim=8, p=1.5, layers=[-2, -1])
    GeoAFTConfig(kind="lora", rank=2)
    """

    kind: str
    method: Method
    placement: Placement

    def __init__(self, kind: str = "geoaft", **options: Any) -> None:
        with under("kind"):
            method: type[Method] = registry.load("method", kind)
        if method.needs:
            raise InputError(f"{kind!r} changes {method.needs}, and runs only in a study", "kind")
        known = {**method.specialise(options).model_fields, **Placement.model_fields}
        for key in options:
            if key not in known:
                raise InputError(unknown(f"{kind} option", key, known), key)
        where = {key: options.pop(key) for key in Placement.model_fields if key in options}
        vars(self).update(kind=kind, method=method.parse(options), placement=Placement.parse(where))

    @classmethod
    def of(cls, method: Method, kind: str = "", layers: Sequence[int] | None = None) -> Self:
        """A study's method, in every head. Without its `kind`, it cannot be saved."""
        config = cls.__new__(cls)
        placement = Placement(layers=tuple(layers) if layers else None, modules_to_save=())
        vars(config).update(kind=kind, method=method, placement=placement)
        return config

    def to_dict(self) -> dict[str, Any]:
        """The keywords that rebuild this config, with every default filled in."""
        return {
            "kind": self.kind,
            **self.method.model_dump(mode="json"),
            **self.placement.model_dump(mode="json"),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        # A method's class may be composed at run time from its family's, so pickle cannot name it.
        return partial(GeoAFTConfig, **self.to_dict()), ()
