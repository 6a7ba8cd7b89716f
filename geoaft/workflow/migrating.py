"""Bringing stored verdicts to today's format. The lock and the metrics stay as they are."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from geoaft.errors import InputError, under
from geoaft.gates.audit import audit
from geoaft.gates.results import read_results, write_verdicts
from geoaft.gates.tables import STORED_VERDICT
from geoaft.workflow.auditing import named_or_all


def migrate_all(folders: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    """Each folder that was of an older format, and how many of its verdicts today's tests move."""
    for folder in named_or_all(folders):
        results = read_results(folder)
        if results.is_current:
            continue
        for finding in (each for each in audit(results) if each.problems):
            with under(file=folder):
                raise InputError(f"not migrated, as the audit fails: {finding.problems[0]}")
        write_verdicts(folder)
        tables = (results.verdicts(), results.map)
        yield folder, sum(table[STORED_VERDICT].count() for table in tables)
