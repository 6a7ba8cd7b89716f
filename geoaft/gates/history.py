"""The rounds of a study: each revision that had test scores, and what they gave."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from geoaft.gates.amendments import EXPLORATORY, GAPS
from geoaft.gates.judging import judge
from geoaft.protocol.lock import Judged, Lock, Row, read_lock
from geoaft.protocol.plan import Plan
from geoaft.store import layout
from geoaft.store.metrics import Store, read_store

_UNDATED = "its format did not record whether this was amended before any test score"


@dataclass(frozen=True)
class Stored:
    """A store, and the lock that it was made under."""

    folder: Path
    lock: Lock
    store: Store

    @classmethod
    def read(cls, folder: Path) -> Stored:
        lock, store = read_lock(folder / layout.LOCK), read_store(folder / layout.METRICS)
        return cls(folder, lock.settled(store.provenance.observed), store)

    @cached_property
    def judged(self) -> Judged:
        return judge(self.lock, self.store)

    @property
    def identity(self) -> tuple[int, str]:
        """Equal for two results of a study if they are the same scores under one revision."""
        return self.lock.amendments, self.store.scores_sha256

    @property
    def has_undated_amendments(self) -> bool:
        return self.store.provenance.format == 1 and self.lock.amendments > 0


def rounds(current: Stored, earlier: Sequence[Stored]) -> list[Judged]:
    """An earlier store is judged again if it is here. If it is not, the lock's record stands."""
    lock, found = current.lock, {}
    for each in reversed(earlier):
        found[each.lock.amendments] = each.judged
    kept = {each.identity: each for each in earlier}
    for seen in (seen for revision in lock.revisions for seen in revision.seen):
        same = kept.get((seen.revision, seen.scores_sha256))
        found[seen.revision] = same.judged if same else seen
    for each in (*earlier, current):
        if each.has_undated_amendments and 0 not in found:
            found[0] = _as_first_frozen(each)
    ordered = [found[n] for n in sorted(found) if n < lock.amendments and found[n].cells]
    # Rewording the question changes no claim, so it leaves a later computation in charge.
    return [
        then
        for then, later in pairwise([*ordered, current.judged])
        if _substance(lock.revisions[then.revision]) != _substance(lock.revisions[later.revision])
    ] + [current.judged]


def _substance(plan: Plan) -> object:
    return plan.protocol.model_dump(exclude={"question"}), plan.hashes()


def _as_first_frozen(stored: Stored) -> Judged:
    """What a format 1 store still says of the first revision, which may have been seen."""
    then, now, store = stored.lock.revisions[0], stored.lock.current, stored.store
    lost = {pair for pair in then.pairs() if not _still_stored(then, now, *pair)}
    cells = store.rows.set_index(["regime", "method"]).index
    judged = judge(stored.lock, Store(store.rows[~cells.isin(lost)], store.provenance), 0)

    def marked(rows: tuple[Row, ...], verdict: str) -> tuple[Row, ...]:
        unknown = {verdict: EXPLORATORY, "note": _UNDATED}
        damaged = {regime for regime, _ in lost}
        return tuple(
            row | unknown if row.get(verdict) in GAPS and row["regime"] in damaged else row
            for row in rows
        )

    tables = {"gates": marked(judged.gates, "verdict"), "map": marked(judged.map, "verdict")}
    return judged.model_copy(update=tables | {"cells": tuple(then.pairs())})


def _still_stored(then: Plan, now: Plan, regime: str, method: str) -> bool:
    """Whether today's cell is the old one, at most with more final seeds."""
    if regime not in now.regimes or method not in now.regimes[regime].parameters:
        return False
    old, new = then.cell(regime, method), now.cell(regime, method)
    same = old.model_dump(exclude={"final_seeds"}) == new.model_dump(exclude={"final_seeds"})
    return same and set(old.final_seeds) <= set(new.final_seeds)
