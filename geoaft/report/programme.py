"""GeoAFT's own studies: what marks them, and what the report adds for them."""

from pathlib import Path

from pydantic import Field

from geoaft.errors import under
from geoaft.options import Options
from geoaft.protocol.yaml_file import read_yaml

MARKER = Path("docs/programme.yaml")
ILLUSTRATION = Path("reports/illustration.json")

Point = tuple[float, float]


class Reported(Options):
    """The authors' published ranges, and the study of ours that asks the same question."""

    study: str
    teachers: tuple[str, ...]
    leads: dict[str, tuple[float, float]]


class Programme(Options):
    reported: Reported
    superseded: dict[str, str] = Field(default_factory=dict)
    """By a study of an earlier round, the later one that asks its question again."""


class View(Options):
    """What one family makes of the query and the keys."""

    title: str
    scores: tuple[float, ...]
    field: tuple[tuple[float, ...], ...]
    """The score that a key would get at each point of a square grid, by y and then x."""

    @property
    def winner(self) -> int:
        return self.scores.index(max(self.scores))


class Illustration(Options):
    query: Point
    keys: tuple[Point, ...]
    extent: Point
    """The lowest and highest coordinate of the grid."""
    views: tuple[View, ...]


def read_programme(project: Path) -> Programme | None:
    if not (path := project / MARKER).exists():
        return None
    with under(file=path):
        return Programme.parse(read_yaml(path))


def read_illustration(project: Path) -> Illustration | None:
    path = project / ILLUSTRATION
    return Illustration.model_validate_json(path.read_bytes()) if path.exists() else None
