"""Columns that a `*` in `features` matches, and that are no measurement."""

import re

import numpy as np
from numpy.typing import NDArray

from geoaft.data.duplicates import equal_rows, firsts
from geoaft.data.kinds import Graded, Labelled
from geoaft.errors import InputError

_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
_ID = re.compile(r"(?i:(.*[\W_])?id|idx|index|level_0|row([\W_]?(id|no|num|number))?)|.*[a-z]I[dD]")
_FEWEST = 20  # rows, to tell anything from a column's values
_UNEXPLAINED = 1e-4  # of the target's variance, by a copy that was rescaled and then rounded


def is_index(name: str) -> bool:
    """Whether pandas gave the column this name."""
    return bool(_INDEX.fullmatch(name))


def refuse_giveaways(data: Labelled | Graded, matched: set[str]) -> None:
    """A row's number gives its label away wherever a table is sorted, or was gathered, by class."""
    features = np.asarray(data.inputs, np.float64)
    rows = np.unique(firsts(equal_rows(features)))
    # Each split's file may count its rows afresh.
    parts = [rows] if data.assigned is None else [rows, rows[data.assigned[rows] == "train"]]
    first_of_class = firsts(data.labels) if isinstance(data, Labelled) else None
    for name, values in zip(data.columns, features.T, strict=True):
        if name not in matched:
            continue
        if isinstance(data, Graded) and _is_target(values, data.targets):
            what = "the target again, perhaps on another scale"
        elif _ID.fullmatch(name) or any(_counts_rows(values[part]) for part in parts):
            what = "a row id"
        elif (
            isinstance(data, Labelled)
            and len(rows) >= max(_FEWEST, 2 * len(data.classes))
            and (values == values[first_of_class]).all()
            and np.ptp(values)
        ):
            what = "the label again, as each class has one value of it"
        else:
            continue
        raise InputError(
            f"`*` matches the column {name!r}, which looks like {what}; add `ignore: [{name}]` "
            "or, if it is a real feature, name it in `features`"
        )


def _is_target(values: NDArray[np.float64], targets: NDArray[np.float64]) -> bool:
    """Whether a column is linear in the targets, or ranks the rows as they do, as a log would."""
    if len(values) < _FEWEST or not np.ptp(values):
        return np.array_equal(values, targets)
    ranks = [np.unique(each, return_inverse=True)[1] for each in (targets, values, -values)]
    return any(np.array_equal(ranks[0], each) for each in ranks[1:]) or bool(
        1 - np.corrcoef(values, targets)[0, 1] ** 2 < _UNEXPLAINED
    )


def _counts_rows(values: NDArray[np.float64]) -> bool:
    """Distinct whole numbers that are in order, or too close together to be distinct by chance."""
    count = len(values)
    if count < _FEWEST or (values % 1).any() or len(np.unique(values)) < count:
        return False
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all() or np.ptp(values) <= count**2 / _FEWEST)
