"""Where a study folder keeps things."""

from pathlib import Path

PREREGISTRATIONS = Path("preregistration")
RESULTS = Path("results")
PUBLISHED = RESULTS / "published"
CACHE = RESULTS / ".cache"
REPORT = Path("reports/index.html")

LOCK, METRICS, GATES, MAP = "protocol.lock", "metrics.parquet", "gates.parquet", "map.parquet"
EVIDENCE = (LOCK, METRICS, GATES, MAP)
"""The files of a result folder that `publish` copies. They are all that the audit needs."""


def result_folders(parent: Path) -> list[Path]:
    return sorted({path.parent for name in EVIDENCE for path in parent.glob(f"[!.]*/{name}")})


def project_of(folder: Path) -> Path | None:
    """The study folder that holds this result folder, if it lies in one."""
    parent = folder.resolve().parent
    for place in (PUBLISHED, RESULTS):
        if parent.parts[-len(place.parts) :] == place.parts:
            return parent.parents[len(place.parts) - 1]
    return None
