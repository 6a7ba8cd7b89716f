"""A study's plug-ins, between its files and its lock."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from geoaft import plugins
from geoaft.errors import InputError, under
from geoaft.plugins import Source
from geoaft.protocol.schema import Plugin


@contextmanager
def loaded(names: Sequence[str], home: Path) -> Iterator[dict[str, Plugin]]:
    """Execute the files as they are today, and know their entries inside the block."""
    with under("plugins"):
        sources = [Source.read(home / name) for name in names]
    with plugins.restoring(), plugins.blaming(sources):
        provided = plugins.activate(sources)
        yield {
            name: Plugin(sha256=source.sha256, provides=provides)
            for name, source, provides in zip(names, sources, provided, strict=True)
        }


def as_frozen(frozen: Mapping[str, Plugin], home: Path) -> list[Source]:
    """The files, unless one has changed. This executes nothing."""
    with under("plugins"):
        sources = [Source.read(home / name) for name in frozen]
        for (name, plugin), source in zip(frozen.items(), sources, strict=True):
            if source.sha256 != plugin.sha256:
                raise InputError(
                    f"{name} has changed since it was frozen; restore it, or run `geoaft amend`"
                )
    return sources
