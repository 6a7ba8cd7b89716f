"""Where a study folder keeps things."""

from collections.abc import Iterable
from pathlib import Path

from geoaft.hashing import sha256

PREREGISTRATIONS = Path("preregistration")
RESULTS = Path("results")
PUBLISHED = RESULTS / "published"
CACHE = RESULTS / ".cache"
REPORT = Path("reports/index.html")

LOCK, METRICS, GATES, MAP = "protocol.lock", "metrics.parquet", "gates.parquet", "map.parquet"
EVIDENCE = (LOCK, METRICS, GATES, MAP)
"""The files of a result folder. With its earlier results, they are all that the audit needs."""
RANKING = "ranking.parquet"
"""Derived from the store, as the verdicts are. A result from before it existed lacks it."""
CURVES = "curves.parquet"
"""It is published too, but no verdict rests on it, and format 1 has none."""
EARLIER = "earlier"
"""Within a result folder: the results that it held before, in folders numbered from 1."""


def result_folders(parent: Path) -> list[Path]:
    return sorted({path.parent for name in EVIDENCE for path in parent.glob(f"[!.]*/{name}")})


def contents_of_report(project: Path, coming: Iterable[str] = ()) -> Path:
    """The list of the report's files. Its name says which results and locks the report shows."""
    runs, published = ({f.name for f in result_folders(project / p)} for p in (RESULTS, PUBLISHED))
    locks = {path.name for path in (project / PREREGISTRATIONS).glob("[!.]*.lock")}
    digest = sha256([sorted(names) for names in (runs | set(coming), published, locks)])
    return project / REPORT.parent / f".contents-{digest[:16]}"


def earlier_folders(folder: Path) -> list[Path]:
    """Oldest first."""
    numbered = (path for path in (folder / EARLIER).glob("*") if path.name.isdecimal())
    return sorted(numbered, key=lambda path: int(path.name))


def project_of(folder: Path) -> Path | None:
    """The study folder that holds this result folder, if it lies in one."""
    parent = folder.resolve().parent
    for place in (PUBLISHED, RESULTS):
        if parent.parts[-len(place.parts) :] == place.parts:
            return parent.parents[len(place.parts) - 1]
    return None
