"""The labels, groups and splits that users give their examples."""

import math
import re
from collections.abc import Callable, Sequence
from unicodedata import category, normalize

import numpy as np
from numpy.typing import NDArray

from geoaft.data.duplicates import number
from geoaft.errors import InputError

Place = Callable[[int], str]
"""Where an example is in its file, such as "row 7"."""

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
"""Marks that come along with pasted text, and are part of no word."""


def spell(value: object) -> str:
    """A cell as a CSV would hold it. A missing one is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).replace("\N{NO-BREAK SPACE}", " ").strip()


def names(values: Sequence[str], place: Place, what: str, strict: bool) -> list[str]:
    """Spacing is a slip and is evened out. Case may be a slip or not, so it is refused."""
    values = [_INVISIBLE.sub("", value) for value in values] if strict else values
    tidy = [" ".join(normalize("NFC", value).split()) for value in values]
    spelling: dict[str, str] = {}
    for name in dict.fromkeys(tidy):
        if not name:
            raise InputError(f"{place(tidy.index(name))} has no {what}; fill it in or remove it")
        other = spelling.setdefault(_look(name, strict), name)
        if other != name:
            raise InputError(
                f"{place(tidy.index(other))} has the {what} {_shown(other)} and "
                f"{place(tidy.index(name))} has {_shown(name)}; spell them alike or, if they "
                "differ, rename one"
            )
    return tidy


def _look(name: str, strict: bool) -> str:
    """What two spellings of one name have in common."""
    if strict:
        name = "".join(c for c in name if category(c) not in ("Cc", "Cf") and c != "\ufe0f")
        name = re.sub(r"(?<=\w)\.$", "", normalize("NFKC", name))
        name = re.sub(r"^(?:\+|(-))?0*(?=\d+(\.0+)?$)", r"\1", name)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", name.casefold())


def _shown(name: str) -> str:
    return repr(name).replace("\ufe0f", r"\ufe0f")


def split_names(values: Sequence[str], place: Place) -> list[str]:
    assigned = [SPLITS.get(value.strip().casefold(), "") for value in values]
    if "" in assigned:
        n = assigned.index("")
        raise InputError(f"{place(n)} has the split {values[n]!r}; write train, validation or test")
    return assigned


def splits(values: Sequence[str], place: Place) -> list[str]:
    if "train" not in (assigned := split_names(values, place)):
        raise InputError("no example has the split 'train'; mark some, or give no splits")
    return assigned


def groups(
    values: Sequence[str], assigned: Sequence[str] | None, place: Place, strict: bool
) -> NDArray[np.int64]:
    values = names(values, place, "group", strict)
    if assigned is not None:
        one_each(values, assigned, place, "group", "split")
    return number(values)


def one_each(
    keys: Sequence[str], values: Sequence[str], place: Place, key_is: str, value_is: str
) -> dict[str, str]:
    """Each key's value, which must be the same wherever the key occurs."""
    found: dict[str, str] = {}
    for n, (key, value) in enumerate(zip(keys, values, strict=True)):
        if found.setdefault(key, value) != value:
            raise InputError(
                f"the {key_is} {key!r:.60} has the {value_is} {found[key]!r} in "
                f"{place(keys.index(key))} and {value!r} in {place(n)}; give it one"
            )
    return found
