"""Questions, by the type of answer that they ask for. It assigns no validation split."""

from functools import cache

from geoaft.data.building import from_numbered_lines
from geoaft.data.kinds import Labelled
from geoaft.data.sets.fetching import contents, digest

_CLASSES = ("description", "entity", "abbreviation", "person", "location", "number")


@cache
def load() -> Labelled:
    train, test = (file.decode("latin-1") for file in contents("trec"))  # one byte is no UTF-8
    return from_numbered_lines({"train": train, "test": test}, _CLASSES, digest("trec"))
