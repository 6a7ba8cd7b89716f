"""A study's amendments, summed up."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from geoaft.protocol.difference import Change
from geoaft.report import numbers
from geoaft.report.summaries import Study

_BLOCKS = {"regimes": "setting", "methods": "method", "gates": "claim"}


class Amendment(NamedTuple):
    date: str
    summary: str
    reason: str
    changes: tuple[Change, ...]


def amendments(study: Study) -> Iterator[Amendment]:
    first_scored = study.results.rounds[0].revision
    for number, revision in list(enumerate(study.results.lock.revisions))[1:]:
        when = "Before any test score" if number <= first_scored else "After test scores existed"
        summary = f"{when}, it {numbers.listing(_done(revision.changes)) or 'froze the data anew'}."
        yield Amendment(revision.time[:10], summary, revision.reason or "", revision.changes)


def _done(changes: tuple[Change, ...]) -> Iterator[str]:
    entries: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in changes:
        block, *inner = change.key
        if block not in _BLOCKS or not inner:
            yield f"changed the {block}"
            continue
        verb = "added" if change.before is None else "removed" if change.after is None else ""
        entries[verb if verb and len(inner) == 1 else "changed", _BLOCKS[block]].append(inner[0])
    for (verb, noun), names in entries.items():
        yield f"{verb} the {noun}{'s' * (len(set(names)) > 1)} {numbers.listing(names, 4)}"
