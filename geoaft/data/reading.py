"""The user's own file or folder, as a data set."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from geoaft.data import limits, running_text
from geoaft.data.columns import from_table
from geoaft.data.embeddings import from_npz
from geoaft.data.kinds import Dataset
from geoaft.data.own import OwnData
from geoaft.data.tables import READERS
from geoaft.errors import InputError, under
from geoaft.hashing import sha256

_TEXT = {".txt", ".md"}
_NOTES = {*_TEXT, ".csv", ".tsv", ".json", ".jsonl", ".xml", ".db", ".ini"}
"""What may lie among images without being one."""


def read(data: OwnData, home: Path) -> Dataset:
    """Bytes are read every time and parsed once, so an edit is never missed."""
    path = home / Path(data.path).expanduser()
    with under(file=path):
        try:
            if not path.is_dir():
                limit = limits.ARRAY_BYTES if _suffix(path.name) == ".npz" else limits.TEXT_BYTES
                limits.refuse_over(limit, path.stat().st_size, "bytes")
                return _from_file(data, path.read_bytes())
            _refuse_columns(data, "a folder")
            return _from_folder(tuple(_gather(path).items()))
        except FileNotFoundError as error:
            problem = f"{error.filename} does not exist; `path` starts from {home.absolute()}"
            raise InputError(problem) from None
        except OSError as error:
            raise InputError(f"cannot be read: {error}") from None


@lru_cache(maxsize=4)
def _from_file(data: OwnData, content: bytes) -> Dataset:
    suffix, digest = _suffix(data.path), _hash(content)
    if not content.strip():
        raise InputError("this file is empty")
    if suffix == ".npz":
        _refuse_columns(data, "an .npz file")
        return from_npz(content, digest)
    if suffix in _TEXT and not data.columns():
        return running_text.from_file(content, digest)
    if suffix not in READERS:
        raise InputError(f"save it as one of {', '.join(READERS)} or .npz, with that ending")
    return from_table(READERS[suffix](content, data.headings()), data, digest)


@lru_cache(maxsize=2)
def _from_folder(files: tuple[tuple[str, bytes], ...]) -> Dataset:
    digest = sha256({name: _hash(content) for name, content in files})
    if _suffix(files[0][0]) in _TEXT:
        return running_text.from_files(dict(files), digest)
    from geoaft.data.images import from_images

    return from_images(dict(files), digest)


def _gather(root: Path) -> dict[str, bytes]:
    """The images in a folder's subfolders or, if there are none, its texts. By relative path."""
    found = {}
    for folder, folders, names in os.walk(root, onerror=_raise, followlinks=True):
        folders[:] = filter(_visible, folders)
        for path in (Path(folder, name) for name in filter(_visible, names)):
            found[normalize("NFC", path.relative_to(root).as_posix())] = path
        limits.refuse_over(limits.EXAMPLES, len(found), "files")
    images = [name for name in found if "/" in name and _suffix(name) not in _NOTES]
    if not (chosen := images or [name for name in found if _suffix(name) in _TEXT]):
        raise InputError("expected .txt files, or a folder of images for each class")
    total = sum(found[name].stat().st_size for name in chosen)
    limits.refuse_over(limits.ARRAY_BYTES if images else limits.TEXT_BYTES, total, "bytes")
    return {name: found[name].read_bytes() for name in sorted(chosen)}


def _refuse_columns(data: OwnData, what: str) -> None:
    if data.headings():
        raise InputError(f"{what} has no columns to name; give only `path`")


def _visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _raise(error: OSError) -> None:
    raise error


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
