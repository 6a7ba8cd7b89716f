"""What a geometry family provides, and how users' options choose one."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import create_model
from torch import Tensor, nn

from geoaft import registry
from geoaft.errors import under
from geoaft.geometry.forms import Form, Pairwise
from geoaft.options import Options


class Family(nn.Module):
    """A similarity g(u, v). Every parameter and buffer has heads as its first axis."""

    Settings: ClassVar[type[Options]] = Options
    teacher_defaults: ClassVar[Mapping[str, Any]] = {}
    """Defaults that differ when the family is a teacher, so that it is not a degenerate one."""

    def __init__(self, heads: int, dim: int, settings: Any) -> None:
        super().__init__()
        self.held: dict[str, float] = {}
        """Parameters that a study keeps still at first, each with its share of the steps."""

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        """The plain formula: (batch, heads, tokens, m) twice → (batch, heads, queries, keys)."""
        raise NotImplementedError

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        """weight · g in its fastest form. Override it where g compiles to something cheaper."""
        return Pairwise(u, v, weight, self)

    def identifiable(self, query_projection: Tensor, key_projection: Tensor) -> dict[str, Tensor]:
        """What data can determine: a number per head, or a matrix per head up to its scale."""
        return {}


def build_family(name: str, heads: int, dim: int, settings: Mapping[str, Any]) -> Family:
    family: type[Family] = registry.load("family", name)
    return family(heads, dim, family.Settings.parse(settings))


class WithFamily(Options):
    """Options that name a family, and take that family's own settings beside their own."""

    family: str = "lp"

    @classmethod
    def specialise(cls, values: Mapping[str, Any]) -> type[Self]:
        with under("family"):
            family = registry.load(
                "family", values.get("family", cls.model_fields["family"].default)
            )
        combined: type[Self] = _combine(cls, family.Settings)
        return combined

    def family_settings(self) -> dict[str, Any]:
        names = registry.load("family", self.family).Settings.model_fields
        return {name: getattr(self, name) for name in names}

    def components(self) -> list[registry.Component]:
        return [("family", self.family)]


@cache
def _combine(options: Any, settings: Any) -> Any:
    return create_model(options.__name__, __base__=(options, settings))
