"""The files of registered data sets: found in the data folder, or downloaded into it."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import pooch

from geoaft import files
from geoaft.data.sets.catalogue import CATALOGUE, Pinned
from geoaft.errors import InputError
from geoaft.hashing import sha256

PATIENCE = 15
"""Seconds that a server may stay silent."""


def folder() -> Path:
    if chosen := os.environ.get("GEOAFT_DATA"):
        return Path(chosen).expanduser()
    return Path(pooch.os_cache("geoaft"))


def contents(name: str) -> list[bytes]:
    """A data set's files, in the catalogue's order."""
    return [fetch(file) for file in CATALOGUE[name].files]


def digest(name: str) -> str:
    """One hash for all of a data set's files."""
    return sha256([file.sha256 for file in CATALOGUE[name].files])


def fetch(file: Pinned) -> bytes:
    path = folder() / file.path
    try:
        found = path.read_bytes() if path.exists() else None
        if found is not None and _hash(found) == file.sha256:
            return found
        content = _download(file)
        if found is not None:  # someone's own edit, perhaps
            files.write(path.with_name(f"{path.name}.was-{_hash(found)[:8]}"), found)
        files.write(path, content)
    except (OSError, ValueError) as error:
        # Pooch raises ValueError for a wrong hash. Errors of the network are OSErrors.
        cause = "what arrived has the wrong SHA-256" if type(error) is ValueError else error
        state = "is not the pinned file" if os.path.lexists(path) else "is missing"
        raise InputError(
            f"{path} {state}, and could not be fetched from {file.url} ({cause}). Try again, or "
            f"set GEOAFT_DATA to a folder that holds {file.path} with SHA-256 {file.sha256}"
        ) from None
    return content


def _download(file: Pinned) -> bytes:
    downloader = pooch.HTTPDownloader(timeout=PATIENCE)
    with TemporaryDirectory() as scratch:
        path = pooch.retrieve(file.url, file.sha256, "file", scratch, downloader=downloader)
        return Path(path).read_bytes()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
