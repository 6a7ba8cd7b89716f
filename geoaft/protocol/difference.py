"""The difference between two versions of a protocol."""

import json
from typing import Any

from geoaft.options import Options

_ABSENT = object()


class Change(Options):
    """One key's value before and after, as JSON text. None stands for an absent key."""

    key: tuple[str, ...]
    before: str | None
    after: str | None

    def __str__(self) -> str:
        return f"{'.'.join(self.key)}: {self.before or '(absent)'} → {self.after or '(absent)'}"


def difference(before: Any, after: Any, key: tuple[str, ...] = ()) -> list[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        return [
            change
            for name in sorted(before | after)
            for change in difference(
                before.get(name, _ABSENT), after.get(name, _ABSENT), (*key, name)
            )
        ]
    same = before == after or (before in (None, _ABSENT) and after in (None, _ABSENT))
    return [] if same else [Change(key=key, before=_text(before), after=_text(after))]


def _text(value: Any) -> str | None:
    return None if value is _ABSENT else json.dumps(value, sort_keys=True, ensure_ascii=False)
