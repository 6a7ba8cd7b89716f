"""The user's own file or folder, as a data set."""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from geoaft.data.building import strings
from geoaft.data.files import embeddings, limits, plain_text, tables
from geoaft.data.files.columns import from_table
from geoaft.data.kinds import Articles, Dataset
from geoaft.data.own import OwnData
from geoaft.errors import InputError, under
from geoaft.hashing import sha256
lazy from geoaft.data.files.images import from_images

_TEXT = {".txt", ".md"}
_NOTES = {*_TEXT, ".csv", ".tsv", ".json", ".jsonl", ".xml", ".db", ".ini"}
"""What may lie among images without being one."""
_HAS_LINES = {*_TEXT, *tables.READERS} - {".parquet"}


class _Part(NamedTuple):
    """What one of the data's paths holds."""

    split: str
    """Empty if the path is the only one."""
    path: Path
    form: str
    """`table`, `.npz file`, `text`, `folder of texts` or `folder of images`."""
    files: tuple[tuple[str, bytes], ...]


def read(data: OwnData, home: Path, numeric_labels: bool) -> Dataset:
    """Bytes are read every time and parsed once, so an edit is never missed."""
    parts = []
    for split, name in data.paths().items():
        path = home / Path(name).expanduser()
        with reading(path, home):
            parts.append(_Part(split or "", path, *_load(path, data)))
            if parts[-1].form != parts[0].form:
                raise InputError(f"this is no {parts[0].form}, as {parts[0].path.name} is")
            if any(part.path == path for part in parts[:-1]):
                raise InputError("two splits have this path; give each its own, or leave one out")
    with under(file=None if parts[0].split else parts[0].path):
        return _parsed(data, tuple(parts), numeric_labels)


@contextmanager
def reading(path: Path, home: Path) -> Iterator[None]:
    with under(file=path):
        try:
            yield
        except FileNotFoundError as error:
            problem = f"{error.filename} does not exist; `path` starts from {home.absolute()}"
            raise InputError(problem) from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot be read: {error}") from None


def _load(path: Path, data: OwnData) -> tuple[str, tuple[tuple[str, bytes], ...]]:
    if path.is_dir():
        _refuse_columns(data, "a folder")
        files = tuple(_gather(path).items())
        return f"folder of {'texts' if _suffix(files[0][0]) in _TEXT else 'images'}", files
    is_arrays = path.name.lower().endswith((".npz", ".npz.gz"))
    name, content = load_file(path, limits.ARRAY_BYTES if is_arrays else limits.TEXT_BYTES)
    if _suffix(name) == ".npz":
        _refuse_columns(data, "an .npz file")
        return ".npz file", ((name, content),)
    if _suffix(name) in _TEXT and not data.named():
        return "text", ((name, content),)
    if _suffix(name) not in tables.READERS:
        raise InputError(f"save it as one of {', '.join(tables.READERS)} or .npz, with that ending")
    return "table", ((name, content),)


def load_file(path: Path, limit: int) -> tuple[str, bytes]:
    """Its name and its bytes, unpacked if it ends in .gz."""
    packed = _suffix(path.name) == ".gz"
    limits.refuse_over(limit, path.stat().st_size, "bytes")
    with gzip.open(path) if packed else path.open("rb") as file:
        content = file.read(limit + 1) if packed else file.read()
    if len(content) > limit:
        raise InputError(f"it unpacks to over the limit of {limit:,} bytes; use a part of it")
    if not content.strip():
        raise InputError("this file is empty")
    return path.stem if packed else path.name, content


@lru_cache(maxsize=4)
def _parsed(data: OwnData, parts: tuple[_Part, ...], numeric_labels: bool) -> Dataset:
    digest, *aliases = (_digest(parts, line_end) for line_end in (b"\n", b"\r\n", None))
    return replace(_build(data, parts, digest, numeric_labels), aliases=tuple(aliases))


def _build(data: OwnData, parts: tuple[_Part, ...], digest: str, numeric_labels: bool) -> Dataset:
    def each[T](parse: Callable[[Mapping[str, bytes]], T]) -> dict[str, T]:
        found = {}
        for part in parts:
            with under(file=part.path):
                found[part.split] = parse(dict(part.files))
        return found

    form, by_split = parts[0].form, bool(parts[0].split)
    if form == "table":
        own = each(lambda files: tables.read_table(*next(iter(files.items())), data))
        table = tables.join(own, data) if by_split else own[""]
        return from_table(table, data, digest, numeric_labels)
    if form == ".npz file":
        arrays = each(lambda files: embeddings.read_arrays(*files.values()))
        joined = embeddings.join_arrays(arrays) if by_split else arrays[""]
        return embeddings.from_arrays(joined, digest, data.strict, numeric_labels)
    if form == "folder of images":
        images = {f"{p.split}/{name}".lstrip("/"): image for p in parts for name, image in p.files}
        return from_images(images, digest, data.strict)
    if form == "text":
        texts = each(lambda files: plain_text.articles_of_file(*files.values()))
    else:
        texts = each(plain_text.articles_of_files)
    return Articles(
        sha256=digest,
        texts=strings(text for own in texts.values() for text in own),
        assigned=np.repeat(list(texts), list(map(len, texts.values()))) if by_split else None,
    )


def _digest(parts: tuple[_Part, ...], line_end: bytes | None) -> str:
    """The hash that the files have with this line end, or as they are. Git may change theirs."""
    digests = {}
    for part in parts:
        hashes = {}
        for name, content in part.files:
            if line_end and _suffix(name) in _HAS_LINES:
                content = re.sub(rb"\r+\n", b"\n", content).replace(b"\n", line_end)
            hashes[name] = hashlib.sha256(content).hexdigest()
        digests[part.split] = sha256(hashes) if "folder" in part.form else hashes.popitem()[1]
    return digests.get("") or sha256(digests)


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
    if data.headings() or data.columns or data.ignore:
        raise InputError(f"{what} has no columns to name; give only `path`")


def _visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _raise(error: OSError) -> None:
    raise error


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
