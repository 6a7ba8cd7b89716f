"""WordNet's mammals, and what each is a kind of."""

from dataclasses import replace
from functools import cache

from geoaft.data.building import strings, taxonomy
from geoaft.data.kinds import Taxonomy
from geoaft.data.sets.fetching import contents, digest


@cache
def load() -> Taxonomy:
    (closure,) = contents("wordnet_mammals")
    pairs = [line.split("\t") for line in closure.decode().splitlines()]
    # Names lose their sense numbers last, so that two senses of a word stay two nodes.
    synsets = taxonomy(pairs, digest("wordnet_mammals"))
    leaves, inner = (strings(map(_words, names)) for names in (synsets.leaves, synsets.inner))
    return replace(synsets, leaves=leaves, inner=inner)


def _words(synset: str) -> str:
    """hunting_dog.n.01 → hunting dog"""
    return synset.rsplit(".", 2)[0].replace("_", " ")
