"""Fixed options and axes → every combination. A sweep and a grid are both this."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from operator import getitem
from typing import Any

from geoaft.errors import InputError
from geoaft.options import Options

Axes = Mapping[str, Sequence[Any]]
"""Values by option. A dotted option, such as `teacher.p`, reaches into a block."""


def size(axes: Axes, one_at_a_time: bool = False) -> int:
    if one_at_a_time:
        return 1 + sum(len(values) - 1 for values in axes.values())
    return prod(map(len, axes.values()))


def combinations(axes: Axes, one_at_a_time: bool = False) -> list[dict[str, Any]]:
    """All of them, or else the first values together and then each other value in turn."""
    keys = sorted(axes)
    if not one_at_a_time:
        return [dict(zip(keys, each, strict=True)) for each in product(*map(axes.get, keys))]  # type: ignore[arg-type]
    centre = {key: axes[key][0] for key in keys}
    return [centre, *(centre | {key: value} for key in keys for value in axes[key][1:])]


def unequal_trials(count: int, trials: int) -> InputError:
    return InputError(
        f"has {count} combination{'s' * (count != 1)}, but search.trials is {trials}; "
        f"give every method exactly {trials}",
        "grid",
    )


@dataclass(frozen=True)
class Variants[T: Options]:
    """Validated combinations, with axes in alphabetical order and the last varying fastest."""

    items: list[T]
    choices: list[dict[str, Any]]
    """What each item takes from the axes, as validated."""

    @classmethod
    def of(
        cls,
        kind: type[T],
        fixed: Mapping[str, Any],
        axes: Axes,
        block: str,
        one_at_a_time: bool = False,
    ) -> Variants[T]:
        """`block` is the key that holds the axes, for error messages."""
        keys = sorted(axes)
        items = []
        for combination in combinations(axes, one_at_a_time):
            options = deepcopy(dict(fixed))
            for key, value in combination.items():
                *path, last = key.split(".")
                holder = _block(options, path, block, key)
                if last in holder:
                    raise InputError(
                        f"also has a fixed value; keep that or the {block}", block, key
                    )
                holder[last] = value
            try:
                items.append(kind.parse(options))
            except InputError as error:
                if ".".join(map(str, error.key)) in axes:
                    error.key = (block, *error.key)
                raise
        dumps = [item.model_dump(mode="json") for item in items]
        choices = [{key: reduce(getitem, key.split("."), dump) for key in keys} for dump in dumps]
        if len({repr(choice) for choice in choices}) < len(choices):
            raise InputError("two of its values are the same; list each once", block)
        return cls(items, choices)

    def axes(self) -> dict[str, list[Any]]:
        return {key: list(dict.fromkeys(c[key] for c in self.choices)) for key in self.choices[0]}

    def fixed(self) -> dict[str, Any]:
        """Every option that is on no axis and that the items share, defaults included."""
        return _shared([item.model_dump(mode="json") for item in self.items], self.choices[0])


def _block(options: dict[str, Any], path: list[str], *key: str) -> dict[str, Any]:
    for step in path:
        options = options.setdefault(step, {})
        if not isinstance(options, dict):
            raise InputError(f"{step!r} is a single value, with no keys inside it", *key)
    return options


def _shared(dumps: list[dict[str, Any]], axes: Iterable[str], prefix: str = "") -> dict[str, Any]:
    shared = {}
    for key, first in dumps[0].items():
        if prefix + key in axes or any(key not in dump for dump in dumps):
            continue
        values = [dump[key] for dump in dumps]
        if all(isinstance(value, dict) for value in values):
            shared[key] = _shared(values, axes, f"{prefix}{key}.")
        elif all(value == first for value in values):
            shared[key] = first
    return shared
