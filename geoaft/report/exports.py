"""The figures and tables that the page asks for, as files beside it."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from geoaft import files
from geoaft.report.table import Table

Drawn = dict[str, bytes]
_inherited: list[Callable[[], Drawn]] = []
"""In a fork: the figures to draw, which would be slow to send."""


@dataclass(frozen=True)
class Exports:
    """Each path is a study's folder, or none, and then a name."""

    figures: list[tuple[Path, tuple[Any, ...]]] = field(default_factory=list)
    tables: list[tuple[Path, Table]] = field(default_factory=list)

    def figure(self, place: str, name: str, *subject: Any) -> int:
        """Its place among the pictures that `write` returns."""
        self.figures.append((Path(place, name), (name, *subject)))
        return len(self.figures) - 1

    def table(self, place: str, table: Table) -> None:
        self.tables.append((Path(place, table.name), table))

    def write(self, folder: Path, cores: int) -> list[bytes]:
        """Returns each figure's SVG."""
        for path, table in self.tables:
            files.write(folder / "tables" / f"{path}.csv", table.csv())
            files.write(folder / "tables" / f"{path}.tex", table.latex())
        drawn = _draw_all([request for _, request in self.figures], cores)
        for (path, _), formats in zip(self.figures, drawn, strict=True):
            for suffix, content in formats.items():
                files.write(folder / "figures" / f"{path}.{suffix}", content)
        return [formats["svg"] for formats in drawn]


def _draw_all(requests: list[tuple[Any, ...]], cores: int) -> list[Drawn]:
    from geoaft.report.figures.catalogue import draw  # the audit needs no matplotlib

    work = [partial(draw, *request) for request in requests]
    if (workers := min(cores, len(work))) < 2 or sys.platform != "linux":  # where forks are safe
        return [each() for each in work]
    with ProcessPoolExecutor(workers, get_context("fork"), _inherited.extend, (work,)) as pool:
        return list(pool.map(_draw_inherited, range(len(work))))


def _draw_inherited(number: int) -> Drawn:
    return _inherited[number]()
