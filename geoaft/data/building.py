"""Data sets from plain lists, for registered sets and users' files alike."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from geoaft.data.kinds import Graded, Labelled, Modality, SplitName, Taxonomy
from geoaft.errors import InputError


def strings(texts: Iterable[str | Sequence[str]]) -> NDArray[np.object_]:
    return np.array(list(texts), dtype=object)


def labelled(
    modality: Modality,
    inputs: NDArray[np.generic],
    names: Sequence[str],
    *,
    sha256: str,
    assigned: Sequence[str] | None = None,
    groups: NDArray[np.int64] | None = None,
    parent_of: Mapping[str, str] | None = None,
) -> Labelled:
    """Classes are numbered in the order of their names."""
    classes, labels = _codes(names)
    if len(classes) < 2:
        raise InputError(f"every example has the label {classes[0]!r}; two classes are needed")
    return Labelled(
        sha256=sha256,
        modality=modality,
        inputs=inputs,
        labels=labels,
        classes=classes,
        assigned=None if assigned is None else np.array(assigned),
        groups=groups,
        parents=None if parent_of is None else _codes([parent_of[name] for name in classes])[1],
    )


def from_numbered_lines(
    files: Mapping[SplitName, str], classes: Sequence[str], sha256: str
) -> Labelled:
    """Each line of a split's file is the number of a class, a space and a text."""
    rows = [
        (text.strip(), classes[int(number)], split)
        for split, content in files.items()
        for number, text in (line.split(" ", 1) for line in content.split("\n") if line)
    ]
    texts, names, assigned = zip(*rows, strict=True)
    return labelled("texts", strings(texts), names, sha256=sha256, assigned=assigned)


def graded(
    modality: Modality,
    inputs: NDArray[np.generic],
    targets: NDArray[np.float64],
    *,
    sha256: str,
    assigned: Sequence[str] | None = None,
    groups: NDArray[np.int64] | None = None,
) -> Graded:
    if targets.min() == targets.max():
        raise InputError(f"every example has the target {targets[0]:g}; give a label that varies")
    return Graded(
        sha256=sha256,
        modality=modality,
        inputs=inputs,
        targets=targets,
        assigned=None if assigned is None else np.array(assigned),
        groups=groups,
    )


def taxonomy(pairs: Iterable[Sequence[str]], sha256: str) -> Taxonomy:
    """From (descendant, ancestor) pairs: the direct ones, all of them, or anything between."""
    above: dict[str, set[str]] = {}
    for child, parent in pairs:
        above.setdefault(child, set()).add(parent)
        above.setdefault(parent, set())
    try:
        downwards = list(TopologicalSorter(above).static_order())
    except CycleError as error:
        cycle = " > ".join(map(repr, error.args[1]))
        raise InputError(f"a name is its own ancestor: {cycle:.200}; remove one pair") from None
    nearest = {}
    for name in downwards:
        further = set[str]().union(*(above[parent] for parent in above[name]))
        nearest[name], above[name] = above[name] - further, above[name] | further
    inner = sorted(set[str]().union(*nearest.values()))
    leaves = sorted(above.keys() - inner)
    return Taxonomy(
        sha256=sha256,
        leaves=strings(leaves),
        inner=strings(inner),
        ancestors=incidence([above[leaf] for leaf in leaves], inner),
        parents=incidence([nearest[leaf] for leaf in leaves], inner),
    )


def incidence(rows: Sequence[Iterable[str]], columns: Sequence[str]) -> NDArray[np.bool_]:
    """(rows, columns): whether each row holds each name."""
    place = {name: index for index, name in enumerate(columns)}
    matrix = np.zeros((len(rows), len(columns)), np.bool_)
    for row, names in zip(matrix, rows, strict=True):
        row[[place[name] for name in names]] = True
    return matrix


def _codes(names: Sequence[str]) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    code = {name: index for index, name in enumerate(sorted(set(names)))}
    return tuple(code), np.array([code[name] for name in names], np.int64)
