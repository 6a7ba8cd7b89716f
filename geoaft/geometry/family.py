"""What a geometry family provides, and how users' options choose one."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self

import torch
from pydantic import create_model
from torch import Tensor, nn

from geoaft import registry
from geoaft.errors import under
from geoaft.geometry.forms import Form, Pairwise
from geoaft.geometry.support import Support
from geoaft.kernels.dispatch import can_fuse_scores
from geoaft.kernels.formula import Score
from geoaft.options import Options


class Family(nn.Module):
    """A similarity g(u, v). Parameters have heads as their first axis; `for_heads` reads them."""

    Settings: ClassVar[type[Options]] = Options
    teacher_defaults: ClassVar[Mapping[str, Any]] = {}
    """Defaults that differ when the family is a teacher, so that it is not a degenerate one."""
    needs_unit_scale: ClassVar[bool] = False
    """Whether calibration should scale u and v so that a coordinate has mean square 1."""
    is_fused: ClassVar[bool] = False
    """Whether its formula is all that it computes, so that the fused kernels may take over."""
    reads_keys = False
    """Whether the `condition` of a fused family adds any columns."""

    def __init__(self, heads: int, dim: int, settings: Any) -> None:
        super().__init__()
        self.held: dict[str, float] = {}
        """Parameters that a study keeps still at first, each with its share of the steps."""

    def __init_subclass__(cls, **options: Any) -> None:
        """A fast form is for one formula. A subclass with another does not inherit it."""
        super().__init_subclass__(**options)
        forward, formula, condition, form = (
            next(n for n, parent in enumerate(cls.__mro__) if name in vars(parent))
            for name in ("forward", "score_formula", "condition", "form")
        )
        if min(forward, formula) < form:
            cls.form = Family.form  # type: ignore[method-assign]
        cls.is_fused = formula < forward and formula <= condition and cls.forward is Family.forward

    def held_parameters(self) -> dict[nn.Parameter, float]:
        own = dict(self.named_parameters(recurse=False))
        return {own[name]: share for name, share in self.held.items() if name in own}

    def draw(self, generator: torch.Generator | None) -> None:
        """Draw any random starting values."""

    def condition(self, u: Tensor, v: Tensor, support: Support) -> Tensor:
        """u, followed by any columns that set each query's geometry. `forward` gets these."""
        return u

    def score_formula(self) -> Score:
        """g as a formula and its parameters. A family has this, or a `forward` of its own."""
        raise NotImplementedError

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        """g for all pairs: (batch, heads, tokens, m) twice → (batch, heads, queries, keys)."""
        score = self.score_formula()
        if not (can_fuse_scores(u, v) and score.can_compile(u.shape[3])):
            return score.plain(u, v)
        from geoaft.kernels.cpu.scores import fused_scores

        return fused_scores(score, u, v)

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        """weight · g. Override it where g compiles to a dot product."""
        return Pairwise(u, v, weight, self)

    def identifiable(self, u: Tensor) -> dict[str, Tensor]:
        """The numbers that data can determine, per head of a sample u."""
        return {}

    def metric(self, query_projection: Tensor, key_projection: Tensor) -> Tensor | None:
        """If g is a function of a quadratic form, the matrix that data determine up to scale."""
        return None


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
