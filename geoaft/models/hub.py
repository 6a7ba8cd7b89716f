"""Finding a saved adapter: in a folder, or on the Hugging Face Hub."""

import re
from os import PathLike
from pathlib import Path

from huggingface_hub import snapshot_download

from geoaft.errors import InputError
from geoaft.models.storage import MANIFEST, TENSORS

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_FILES = (MANIFEST, TENSORS, "*adapter_config.json", "*adapter_model.safetensors")


def locate(source: str | PathLike[str], revision: str | None = None) -> Path:
    """Only a string `owner/name` is looked up on the Hub, and only if `owner` is no folder here."""
    if isinstance(source, str) and _HUB_NAME.fullmatch(source) and not Path(source).parent.exists():
        return _download(source, revision, list(_FILES))
    if revision is not None:
        raise InputError(f"{source} is a folder, and only a Hub name has revisions", "revision")
    return Path(source)


def folder_beside(weights: Path, name: str) -> Path:
    """The folder of a model's weights. If that is in the Hub's cache, the adapter is fetched."""
    folder = weights.parent
    snapshot = next((p for p in weights.parents if p.parent.name == "snapshots"), None)
    is_here = all((folder / file).is_file() for file in (MANIFEST, TENSORS))
    if snapshot is not None and not is_here and not Path(name).exists():
        patterns = [(folder / file).relative_to(snapshot).as_posix() for file in _FILES]
        _download(name, snapshot.name, patterns, cache=snapshot.parents[2])
    return folder


def _download(name: str, revision: str | None, files: list[str], cache: Path | None = None) -> Path:
    try:
        found = snapshot_download(name, revision=revision, allow_patterns=files, cache_dir=cache)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name!r} is no folder, and the Hub did not give it: {str(error).splitlines()[0]} "
            "Check the name and the revision; for a private adapter, run `hf auth login`"
        ) from None
    return Path(found)
