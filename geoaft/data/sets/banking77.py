"""Questions to a bank, with 77 intents. It assigns no validation split."""

import csv
import io
from functools import cache

from geoaft.data.building import labelled, strings
from geoaft.data.kinds import Labelled
from geoaft.data.sets.fetching import contents, digest


@cache
def load() -> Labelled:
    rows = [
        (row["text"].strip(), row["category"], split)
        for split, content in zip(("train", "test"), contents("banking77"), strict=True)
        for row in csv.DictReader(io.StringIO(content.decode(), newline=None))
    ]
    texts, intents, assigned = zip(*rows, strict=True)
    return labelled("texts", strings(texts), intents, sha256=digest("banking77"), assigned=assigned)
