"""A regime in the map's terms: its task, its architecture and its constraint."""

from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import PurePath
from typing import Any

from geoaft.protocol.plan import CENTRE, Plan, Regime, off_centre
from geoaft.report import numbers

INSIDE, FROZEN = "Inside a pretrained model's attention", "On frozen embeddings"
LATENT, ELSEWHERE = "As the loss of latent prediction (JEPA)", "On other tasks"
GENERATED = "On generated data with a known answer"
PLACES = (INSIDE, FROZEN, LATENT, ELSEWHERE, GENERATED)
_PLACES = {"jepa": LATENT, "synthetic": GENERATED}


def is_synthetic(regime: Regime) -> bool:
    return regime.setting.task == "synthetic"


def place(regime: Regime) -> str:
    """Where the methods act."""
    setting = regime.setting
    if setting.runner:
        return ELSEWHERE
    if "layers" in setting.options:
        return INSIDE
    return _PLACES.get(setting.task, FROZEN if "latent_dim" in setting.options else ELSEWHERE)


def is_emulated(regime: Regime) -> bool:
    precision = regime.setting.options.get("precision")
    return not regime.setting.runner and precision not in (None, "fp32")


def model_of(regime: Regime) -> str | None:
    model = regime.setting.options.get("model")
    return None if model is None else _last_part(model)


def _last_part(model: object) -> str:
    return PurePath(str(model).partition("@")[0]).name or str(model)


def summary(plan: Plan) -> str:
    """Where a study's methods act, and on which models."""
    own = list(plan.regimes.values())
    places = numbers.listing(p[0].lower() + p[1:] for p in map(place, own) if p != ELSEWHERE)
    return ": ".join(filter(None, (places, numbers.listing(filter(None, map(model_of, own)), 3))))


def swept(plan: Plan, name: str) -> dict[str, Any]:
    """The value that a regime takes on each axis of its sweep."""
    setting = plan.regimes[name].setting
    keys = sorted(plan.protocol.regimes[setting.stem].sweep)
    return {key: reduce(getitem, key.split("."), setting.options) for key in keys}


def held(plan: Plan, name: str, axis: str) -> list[str]:
    """The other axes' values, where they tell one line along this axis from another."""
    others = off_centre(swept(plan, name), _centre(plan, name))
    return [f"{key} {value}" for key, value in others.items() if key != axis]


def _centre(plan: Plan, name: str) -> dict[str, Any] | None:
    stem = plan.regimes[name].setting.stem
    return swept(plan, plan.named(stem)[0]) if plan.protocol.regimes[stem].centre else None


def level(key: str, value: Any) -> str:
    """One value of an axis, in few characters."""
    return "none" if value is None else _last_part(value) if key == "model" else str(value)


def constraint(plan: Plan, name: str) -> str:
    values = off_centre(swept(plan, name), centre := _centre(plan, name)).items()
    bare = ("model", "precision")  # their values say what they are
    parts = [level(k, v) if k in bare and v else f"{k} {level(k, v)}" for k, v in values]
    parts = parts or [CENTRE] * bool(centre)
    return ", ".join(parts + ["emulated"] * is_emulated(plan.regimes[name]))


def title(plan: Plan, name: str) -> str:
    if name not in plan.regimes:  # a withdrawn gate's regime may be gone
        return name
    return ", ".join(filter(None, (plan.regimes[name].setting.stem, constraint(plan, name))))


@dataclass(frozen=True)
class Sweep:
    """Regimes that differ on one axis alone, in their registered order."""

    title: str
    axis: str
    regimes: tuple[str, ...]
    levels: tuple[str, ...]


def sweeps(plan: Plan) -> list[Sweep]:
    lines: dict[tuple[str, str], dict[str, str]] = {}
    for name, regime in plan.regimes.items():
        for axis, value in swept(plan, name).items():
            others = ", ".join([regime.setting.stem, *held(plan, name, axis)])
            line = lines.setdefault((others, axis), {})
            line[name] = level(axis, value)
    return [
        Sweep(name, axis, tuple(line), tuple(line.values()))
        for (name, axis), line in lines.items()
        if len(line) > 1
    ]
