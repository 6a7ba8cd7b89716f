"""Pairs of news sentences that are paraphrases or not, in GLUE's splits."""

from functools import cache

from geoaft.data.building import labelled, strings
from geoaft.data.kinds import Labelled
from geoaft.data.sets.fetching import contents, digest


@cache
def load() -> Labelled:
    train, test, dev = map(_rows, contents("mrpc"))
    held_out = set(dev)
    rows = train[1:] + test[1:]  # quality, two identifiers, two sentences
    assigned = ["validation" if row[1:3] in held_out else "train" for row in train[1:]]
    return labelled(
        "text pairs",
        strings(row[3:] for row in rows),
        [("not paraphrase", "paraphrase")[int(row[0])] for row in rows],
        sha256=digest("mrpc"),
        assigned=assigned + ["test"] * len(test[1:]),
    )


def _rows(content: bytes) -> list[tuple[str, ...]]:
    # Quotes are plain text here, so a CSV reader would merge rows.
    return [tuple(line.decode("utf-8-sig").split("\t")) for line in content.splitlines()]
