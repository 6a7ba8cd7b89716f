"""What a method is for, as its lock records it. A role gives it its colour and its place."""

import re
from typing import NamedTuple

from geoaft.protocol.plan import Plan


class Role(NamedTuple):
    title: str
    kinds: tuple[str, ...]
    colour: str
    """Mostly Okabe and Ito's, which colour-blind readers can tell apart."""


GEOMETRY = Role("Geometry", ("geoaft",), "#0072b2")
UNADAPTED = Role("No adapter", ("base",), "#222222")
LORA = Role("LoRA", ("lora",), "#d55e00")
OTHER = Role("Other", (), "#6e6e6e")
ROLES = (
    UNADAPTED,
    LORA,
    Role("Full Q/K", ("full_qk",), "#e69f00"),
    Role("Full fine-tuning", ("full",), "#8a3b12"),
    Role("Key norm", ("key_norm",), "#56b4e9"),
    Role("Projected dot", ("projected_dot",), "#009e73"),
    Role("Fixed score", ("fixed_geometry", "fixed_score"), "#5d4a9c"),
    Role("Containment", ("containment",), "#7a5c00"),
    Role("Pair MLP", ("pair_mlp",), "#cc79a7"),
    GEOMETRY,
    OTHER,
)


def role_of(plan: Plan, method: str) -> Role:
    if method not in plan.methods:
        return OTHER
    grid = plan.methods[method]
    kind, options = grid.role or grid.kind, grid.trials[0]
    if kind == "predictor" and trains(plan, method) and not options.get("extra_units"):
        kind = "fixed_geometry"  # all that sets it apart is a fixed distance
    return next((role for role in ROLES if kind in role.kinds), OTHER)


def trains(plan: Plan, method: str) -> bool:
    """False for a control that stays at its random start."""
    return all(trial.get("trains", True) for trial in plan.methods[method].trials)


def with_lora(plan: Plan, method: str) -> bool:
    return any(trial.get("lora_rank") for trial in plan.methods[method].trials)


def in_order(plan: Plan) -> list[str]:
    """Geometries first, and then each role's methods together, with `w2` before `w12`."""
    order = (GEOMETRY, *ROLES)
    names = sorted(plan.methods, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
    return sorted(names, key=lambda name: order.index(role_of(plan, name)))
