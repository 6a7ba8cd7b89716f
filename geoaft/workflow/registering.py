"""Freezing and amending a study, in view of the results that its folder already holds."""

from pathlib import Path

from geoaft.protocol import freezing
from geoaft.protocol.lock import Lock
from geoaft.workflow.earlier import seen_so_far
from geoaft.workflow.studies import FrozenStudy, project_of_file, refuse_foreign_results


def freeze(file: Path) -> Lock:
    if (project := project_of_file(file)) is None:
        return freezing.freeze(file)
    return freezing.freeze(
        file, lambda lock: refuse_foreign_results(FrozenStudy(file, lock, project))
    )


def amend(file: Path, reason: str) -> Lock:
    if (project := project_of_file(file)) is None:
        return freezing.amend(file, reason)
    return freezing.amend(file, reason, lambda lock: seen_so_far(FrozenStudy(file, lock, project)))
