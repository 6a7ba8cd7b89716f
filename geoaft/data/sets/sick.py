"""Pairs of sentences, with whether the first entails the second and how related they are."""

from dataclasses import replace
from functools import cache

import numpy as np

from geoaft.data.building import graded, labelled, strings
from geoaft.data.kinds import Graded, Labelled
from geoaft.data.sets.fetching import contents, digest
from geoaft.data.splits import NAMES


@cache
def load() -> Labelled:
    firsts, seconds, _, judgements, assigned = _columns()
    pairs, labels = strings(zip(firsts, seconds, strict=True)), [j.lower() for j in judgements]
    data = labelled("text pairs", pairs, labels, sha256=digest("sick"), assigned=assigned)
    return replace(data, ordered=True)


@cache
def load_relatedness() -> Graded:
    """From 1 to 5. Relatedness has no direction, so a swapped pair is a copy."""
    firsts, seconds, scores, _, assigned = _columns()
    pairs, targets = strings(zip(firsts, seconds, strict=True)), np.array(scores, np.float64)
    return graded("text pairs", pairs, targets, sha256=digest("sick"), assigned=assigned)


def _columns() -> list[tuple[str, ...]]:
    """The files' columns after the pair's identifier, and then the split."""
    rows = [
        (*line.decode().split("\t")[1:], split)
        for split, content in zip(NAMES, contents("sick"), strict=True)
        for line in content.splitlines()[1:]
    ]
    return list(zip(*rows, strict=True))
