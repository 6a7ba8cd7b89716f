"""The lock: a frozen protocol and its amendments, each sealed over the one before."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from geoaft.errors import InputError, under
from geoaft.hashing import sha256
from geoaft.measures import Observed
from geoaft.options import Options
from geoaft.protocol.cell import Job
from geoaft.protocol.difference import Change, difference
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import unused

FORMAT = 2
"""It adds `seen`, and newer options, to format 1."""

Row = dict[str, Any]


class Judged(Options):
    """The verdicts that one revision's test scores gave, as the rows of three tables."""

    revision: int
    scores_sha256: str
    cells: tuple[tuple[str, str], ...]
    """The regime and method of each cell that had test scores."""
    gates: tuple[Row, ...]
    map: tuple[Row, ...]
    kinds: tuple[Row, ...]


class Revision(Plan):
    """The plan as first frozen, or as one amendment left it."""

    time: str
    reason: str | None
    changes: tuple[Change, ...]
    source: dict[str, Any]
    """The keys and values that the file spelled out."""
    seen: tuple[Judged, ...] = Field(default=(), exclude_if=unused)
    """The results that existed when this amendment was made. They outlive a deleted folder."""
    protocol_hash: str
    seal: str
    """The SHA-256 of the seal before, and of everything else in this revision."""


class Lock(Options):
    format: int
    revisions: tuple[Revision, ...] = Field(min_length=1)

    @property
    def current(self) -> Revision:
        return self.revisions[-1]

    @property
    def study(self) -> str:
        return self.current.protocol.study

    @property
    def amendments(self) -> int:
        """Also the number of the current revision."""
        return len(self.revisions) - 1

    def history(self) -> list[object]:
        """What each revision decided, without when. Equal histories are the same study."""
        return [(r.protocol_hash, r.hashes(), r.reason, r.changes) for r in self.revisions]

    def settled(self, observed: Mapping[str, Observed]) -> Lock:
        """For reading a store. Jobs are named by the lock as it was written."""
        revisions = tuple(revision.settled(observed) for revision in self.revisions)
        return self.model_copy(update={"revisions": revisions})

    def jobs(self, regime: str, method: str) -> list[Job]:
        """Seeds that an amendment added get blocks of their own, so no job is trained again."""
        if (planned := self.current.regimes[regime]).setting.runner == "imported":
            grids = {name: self.current.methods[name] for name in planned.parameters}
            return [Job(cell=self.current.cell(regime, min(grids)), searches=False, methods=grids)]
        cell, size = self.current.cell(regime, method), self.current.regimes[regime].seeds_per_job
        blocks: list[tuple[int, ...]] = []
        for revision in self.revisions:
            known = {seed for block in blocks for seed in block}
            new = [seed for seed in revision.protocol.seeds.final if seed not in known]
            blocks += [tuple(new[at : at + size]) for at in range(0, len(new), size)]
        kept = (tuple(seed for seed in block if seed in cell.final_seeds) for block in blocks)
        blocks = list(filter(None, kept))
        searches = cell.selection == "once" and cell.is_searched
        if searches and size == 1:  # the search is a job apart, so that no seed waits for another
            blocks.insert(0, ())
        unread = {} if searches else {"search_seeds": ()}
        return [
            Job(
                cell=cell.model_copy(update={"final_seeds": block} | unread),
                searches=searches and not n,
            )
            for n, block in enumerate(blocks)
        ]

    def continues(self, other: Lock) -> bool:
        """Whether this is the other lock, or the other with more amendments."""
        return self.history()[: len(other.revisions)] == other.history()


def lock_path(preregistration: Path) -> Path:
    return preregistration.with_suffix(".lock")


def registered(revision: dict[str, Any]) -> dict[str, Any]:
    """What an amendment can change: the protocol, and the data behind it."""
    hashes = [regime["setting"]["data"]["hashes"] for regime in revision["regimes"].values()]
    return dict(revision["protocol"]) | {"data": {k: v for each in hashes for k, v in each.items()}}


def seal(revision: dict[str, Any], before: str | None) -> str:
    content = {key: value for key, value in revision.items() if key != "seal"}
    # Regimes keep their sweep's order, which a hash of sorted keys would not notice.
    return sha256([before, content, list(revision["regimes"])])


def read_document(path: Path) -> dict[str, Any]:
    """The lock's JSON, checked. Hashes cover the JSON as written, so later defaults move none."""
    with under(file=path):
        try:
            document: dict[str, Any] = json.loads(path.read_bytes())
            if document["format"] not in (1, FORMAT):
                raise InputError(f"format {document['format']!r} needs a later GeoAFT; upgrade it")
            _check_chain(document["revisions"])
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError("no such file") from None
        except ValueError, LookupError, TypeError, AttributeError:
            raise InputError("this lock is damaged; restore it from version control") from None
    return document


def read_lock(path: Path) -> Lock:
    document = read_document(path)
    with under(file=path):
        return Lock.parse(document, from_lock=True)


def _check_chain(revisions: list[dict[str, Any]]) -> None:
    before: dict[str, Any] | None = None
    for number, revision in enumerate(revisions):
        changes = difference(registered(before), registered(revision)) if before else []
        if (
            revision["protocol_hash"] != sha256(revision["protocol"])
            or revision["seal"] != seal(revision, before["seal"] if before else None)
            or revision["changes"] != [change.model_dump(mode="json") for change in changes]
        ):
            raise InputError(
                "edited by hand, as its hashes do not agree; restore it from version control, "
                "and change a study with `geoaft amend`",
                "revisions",
                number,
            )
        before = revision
