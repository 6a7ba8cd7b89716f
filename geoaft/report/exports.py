"""The figures and tables that the page asks for, as files beside it."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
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
        """Its place among the pictures that `contents` returns."""
        self.figures.append((Path(place, name), (name, *subject)))
        return len(self.figures) - 1

    def table(self, place: str, table: Table) -> None:
        self.tables.append((Path(place, table.name), table))

    def contents(self, cores: int) -> tuple[dict[str, bytes], list[bytes]]:
        """Each file by its path beside the page, and each figure's SVG."""
        found = {}
        for path, table in self.tables:
            found[f"tables/{path.as_posix()}.csv"] = table.csv()
            found[f"tables/{path.as_posix()}.tex"] = table.latex()
        drawn = _draw_all([request for _, request in self.figures], cores)
        for (path, _), formats in zip(self.figures, drawn, strict=True):
            for suffix, content in formats.items():
                found[f"figures/{path.as_posix()}.{suffix}"] = content
        return found, [formats["svg"] for formats in drawn]


def replace_exports(listing: Path, contents: dict[str, bytes]) -> None:
    """Write the files and their list, and remove those that only an earlier list names."""
    folder, before = listing.parent, list(listing.parent.glob(".contents-*"))
    listed = {name for each in before for name in each.read_text(encoding="utf-8").splitlines()}
    for name, content in contents.items():
        files.write(folder / name, content)
    for path in (*folder.glob("figures/**/*.*"), *folder.glob("tables/**/*.*")):
        if path.relative_to(folder).as_posix() in listed - contents.keys():
            path.unlink()
            with suppress(OSError):  # the folder holds more
                path.parent.rmdir()
    files.write(listing, "\n".join(contents).encode())
    for each in set(before) - {listing}:
        each.unlink()


def _draw_all(requests: list[tuple[Any, ...]], cores: int) -> list[Drawn]:
    from geoaft.report.figures.catalogue import draw  # the audit needs no matplotlib

    work = [partial(draw, *request) for request in requests]
    if (workers := min(cores, len(work))) < 2 or sys.platform != "linux":  # where forks are safe
        return [each() for each in work]
    with ProcessPoolExecutor(workers, get_context("fork"), _inherited.extend, (work,)) as pool:
        return list(pool.map(_draw_inherited, range(len(work))))


def _draw_inherited(number: int) -> Drawn:
    return _inherited[number]()
