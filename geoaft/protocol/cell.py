"""A cell: one method in one regime, with everything that its training depends on."""

from typing import Any

from geoaft.measures import DataFacts
from geoaft.options import Options
from geoaft.registry import Component


class Setting(Options):
    """A task with every option decided."""

    task: str
    options: dict[str, Any]
    stem: str
    """The regime's name before its sweep. It seeds the random streams."""
    data: DataFacts
    uses: tuple[Component, ...]


class Grid(Options):
    """A method's trials, each with every option decided."""

    kind: str
    trials: tuple[dict[str, Any], ...]
    uses: tuple[Component, ...]


class Cell(Options):
    regime: str
    method: str
    setting: Setting
    grid: Grid
    search_seeds: tuple[int, ...]
    final_seeds: tuple[int, ...]
    threads: int
