"""Freezing a preregistration, and amending it in the open."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from typing import Any

from geoaft import files
from geoaft.errors import InputError, under
from geoaft.hashing import sha256
from geoaft.protocol.cell import Setting
from geoaft.protocol.difference import difference
from geoaft.protocol.extensions import as_frozen, loaded
from geoaft.protocol.frozen import edits, read_source
from geoaft.protocol.frozen_defaults import frozen_defaults, keep_defaults, keep_wording
from geoaft.protocol.lock import (
    FORMAT,
    Judged,
    Lock,
    Revision,
    lock_path,
    read_document,
    read_lock,
    registered,
    seal,
)
from geoaft.protocol.plan import Plan
from geoaft.protocol.resolve import resolve
from geoaft.protocol.schema import Preregistration
from geoaft.protocol.yaml_file import read_yaml
from geoaft.run_context import RunContext


def plan_of(path: Path) -> Plan:
    """The file's plan. If it has a lock, what the file does not change stays as it was frozen."""
    frozen = _frozen(path)
    plan = _resolved(path, frozen)
    with under(file=path):
        for then, now in _unedited(frozen, plan) if frozen else ():
            then.check_data(now.data)
    return plan


def _frozen(path: Path) -> Revision | None:
    return read_lock(lock_path(path)).current if lock_path(path).exists() else None


def _resolved(path: Path, frozen: Revision | None) -> Plan:
    source = read_yaml(path)
    context = RunContext(home=path.parent, revisions=frozen.hashes() if frozen else {})
    with under(file=path):
        if frozen is None:
            return resolve(source, context)
        with loaded(Preregistration.parse(source).plugins, path.parent) as plugins:
            kept = keep_defaults(source, frozen.source, frozen_defaults(frozen, plugins))
            return keep_wording(resolve(kept, context), frozen)


def _unedited(frozen: Plan, plan: Plan) -> list[tuple[Setting, Setting]]:
    """The frozen setting and today's, of each regime whose task and options are the same."""
    shared = [name for name in plan.regimes if name in frozen.regimes]
    pairs = ((frozen.regimes[name].setting, plan.regimes[name].setting) for name in shared)
    return [(a, b) for a, b in pairs if (a.task, a.chosen()) == (b.task, b.chosen())]


def freeze(path: Path, check: Callable[[Lock], None] = lambda _: None) -> Lock:
    """Write the lock, unless `check` refuses it. Freezing an unchanged file changes nothing."""
    plan = plan_of(path)
    if not lock_path(path).exists():
        document = _appended(path, [], plan, None)
        check(Lock.parse(document, from_lock=True))
        return _write(path, document)
    lock = read_lock(lock_path(path))
    with under(file=path):
        if edits(read_source(path), lock.current):
            raise InputError(
                "already frozen, and a lock is never overwritten; "
                f'run `geoaft amend {quote(str(path))} --reason "..."`'
            )
        as_frozen(lock.current.protocol.plugins, path.parent)
    return lock


def amend(path: Path, reason: str, seen: Callable[[Lock], Sequence[Judged]] = lambda _: ()) -> Lock:
    """Append the file's changes to its lock, with their reason and the results so far."""
    plan = _resolved(path, _frozen(path))
    with under(file=path):
        if not reason.strip():
            raise InputError("an amendment needs a reason; give one with --reason")
        if not lock_path(path).exists():
            raise InputError(
                f"not frozen, so there is nothing to amend; run `geoaft freeze {path}`"
            )
        revisions, current = read_document(lock_path(path))["revisions"], read_lock(lock_path(path))
        if plan.protocol.study != current.study:
            raise InputError(
                f"was frozen as {current.study!r}; a new name needs a new file", "study"
            )
        same = registered(revisions[-1]) == registered(plan.model_dump(mode="json"))
        same &= all(then.data == now.data for then, now in _unedited(current.current, plan))
        if same and not edits(read_source(path), current.current):
            raise InputError("nothing has changed since it was frozen; edit it first")
    return _write(path, _appended(path, revisions, plan, reason.strip(), seen(current)))


def _appended(
    path: Path,
    revisions: list[dict[str, Any]],
    plan: Plan,
    reason: str | None,
    seen: Sequence[Judged] = (),
) -> dict[str, Any]:
    content, before = plan.model_dump(mode="json"), revisions[-1] if revisions else None
    changes = difference(registered(before), registered(content)) if before else []
    revision = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "reason": reason,
        "changes": [change.model_dump(mode="json") for change in changes],
        "protocol_hash": sha256(content["protocol"]),
        **content,
        "source": read_source(path),
    }
    if seen:
        revision["seen"] = [each.model_dump(mode="json") for each in seen]
    revision["seal"] = seal(revision, before["seal"] if before else None)
    return {"format": FORMAT, "revisions": [*revisions, revision]}


def _write(path: Path, document: dict[str, Any]) -> Lock:
    files.write(lock_path(path), f"{json.dumps(document, indent=1)}\n".encode())
    return Lock.parse(document, from_lock=True)
