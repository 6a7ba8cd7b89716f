"""Queries with 150 intents in 10 domains. Out-of-scope queries have no domain, and are left out."""

import json
from functools import cache

from geoaft.data.building import labelled, strings
from geoaft.data.kinds import Labelled
from geoaft.data.sets.fetching import contents, digest

_SPLITS = {"train": "train", "val": "validation", "test": "test"}


@cache
def load() -> Labelled:
    queries, domains = map(json.loads, contents("clinc150"))
    rows = [(*query, split) for key, split in _SPLITS.items() for query in queries[key]]
    texts, intents, assigned = zip(*rows, strict=True)
    return labelled(
        "texts",
        strings(texts),
        intents,
        sha256=digest("clinc150"),
        assigned=assigned,
        parent_of={intent: domain for domain, own in domains.items() for intent in own},
    )
