"""The hashes of files that GeoAFT does not parse as a data set: a user's code, data and results."""

import hashlib
from pathlib import Path

from geoaft.hashing import sha256

_SNIFFED, _CHUNK = 8000, 2**22


def digest(path: Path) -> str:
    """Of a file or a folder. Git may change a text's line ends, so they do not count."""
    if not path.is_dir():
        return _of_file(path)
    names = (each.relative_to(path) for each in path.rglob("*") if each.is_file())
    shown = (n for n in names if not any(p.startswith((".", "__pycache__")) for p in n.parts))
    return sha256({name.as_posix(): _of_file(path / name) for name in shown})


def _of_file(path: Path) -> str:
    with path.open("rb") as file:
        is_binary = b"\0" in file.read(_SNIFFED)
        file.seek(0)
        if is_binary:
            return hashlib.file_digest(file, "sha256").hexdigest()
        found = hashlib.sha256()
        while chunk := file.read(_CHUNK) + file.readline():
            found.update(chunk.replace(b"\r\n", b"\n"))
    return found.hexdigest()
