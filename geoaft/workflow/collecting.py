"""Making a study's store, without losing the one that it replaces."""

import os

from geoaft.store import layout
from geoaft.workflow.earlier import take_over
from geoaft.workflow.storing import store_records
from geoaft.workflow.studies import FrozenStudy


def collect(study: FrozenStudy) -> list[str]:
    """It returns why some finished cells were left out."""
    take_over(study)
    refusals = store_records(study, study.lock_file, study.folder)
    if refusals or not all(path.exists() for path in study.records()):
        os.utime(study.folder / layout.METRICS, (0, 0))  # so that no later run takes it as current
    return refusals
