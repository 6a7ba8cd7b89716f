"""Pairs of sentences, scored from 0 to 5 for how alike their meanings are."""

import csv
import io
from functools import cache

import numpy as np

from geoaft.data.building import graded, strings
from geoaft.data.kinds import Graded
from geoaft.data.sets.fetching import contents, digest
from geoaft.data.splits import NAMES


@cache
def load() -> Graded:
    rows = [
        ((first, second), float(score), split)
        for split, content in zip(NAMES, contents("stsb"), strict=True)
        for first, second, score in csv.reader(io.StringIO(content.decode(), newline=None))
    ]
    pairs, scores, assigned = zip(*rows, strict=True)
    return graded(
        "text pairs", strings(pairs), np.array(scores), sha256=digest("stsb"), assigned=assigned
    )
