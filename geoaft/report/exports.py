"""The figures and tables that a page asks for, as files beside it."""

import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from geoaft import files
from geoaft.report.latex import latex
from geoaft.report.table import Table
lazy from geoaft.report.figures.catalogue import draw  # the audit needs no matplotlib


class Picture(NamedTuple):
    path: str
    """Within reports/, without its suffix."""
    formats: dict[str, bytes]

    @property
    def is_narrow(self) -> bool:
        """Whether it is drawn for one of two columns."""
        width = re.search(rb'width="([\d.]+)pt"', self.formats["svg"])
        return bool(width and float(width[1]) < 300)

    @property
    def inline(self) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.formats['svg']).decode()}"


@dataclass(frozen=True)
class Exports:
    """A study's files lie in its folder, and start with its name, so that copies keep apart."""

    figures: list[tuple[str, tuple[Any, ...]]] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)

    def figure(self, study: str, name: str, *subject: Any) -> int:
        """Its place among the figures that `draw` returns."""
        self.figures.append((_path("figures", study, name), (name, *subject)))
        return len(self.figures) - 1

    def table(self, study: str, table: Table) -> str:
        """Its path within reports/, without a suffix."""
        self.tables[path := _path("tables", study, table.name)] = table
        return path

    def draw(self) -> list[list[Picture]]:
        return [
            [Picture(path + f"-{n}" * (n > 1), part) for n, part in enumerate(draw(*request), 1)]
            for path, request in self.figures
        ]

    def contents(self, figures: list[list[Picture]]) -> dict[str, bytes]:
        """Each file by its path within reports/."""
        found: dict[str, bytes] = {}
        for path, table in self.tables.items():
            found |= {f"{path}.csv": table.csv(), f"{path}.tex": latex(table)}
        for path, formats in (picture for parts in figures for picture in parts):
            found |= {f"{path}.{suffix}": content for suffix, content in formats.items()}
        return found


def _path(folder: str, study: str, name: str) -> str:
    return f"{folder}/{study}/{study}-{name}" if study else f"{folder}/{name}"


def replace_exports(listing: Path, contents: dict[str, bytes]) -> None:
    """Write the files and their list, and remove those that only an earlier list names."""
    folder, before = listing.parent, list(listing.parent.glob(".contents-*"))
    listed = {name for each in before for name in each.read_text(encoding="utf-8").splitlines()}
    for name, content in contents.items():
        files.write(folder / name, content)
    for path in [
        p for part in ("figures", "tables", "studies") for p in folder.glob(f"{part}/**/*.*")
    ]:
        if path.relative_to(folder).as_posix() in listed - contents.keys():
            path.unlink()
            with suppress(OSError):  # the folder holds more
                path.parent.rmdir()
    files.write(listing, "\n".join(contents).encode())
    for each in set(before) - {listing}:
        each.unlink()
