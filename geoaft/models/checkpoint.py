"""Finding a study's model, on the Hub or in a folder, and saying exactly which one it is."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

lazy from huggingface_hub import hf_hub_download
lazy from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from geoaft.errors import InputError
from geoaft.hashing import sha256
from geoaft.run_context import RunContext

_COMMIT = re.compile("[0-9a-f]{40}")


@dataclass(frozen=True)
class Checkpoint:
    location: str
    revision: str | None
    identity: str
    """The commit on the Hub, or the SHA-256 of the folder's files."""


def locate(model: str, context: RunContext) -> Checkpoint:
    """`model` is a folder, or else `name` or `name@revision` on the Hub."""
    folder = context.home / Path(model).expanduser()
    if (folder / "config.json").is_file():
        paths = sorted(path for path in folder.glob("[!.]*") if path.is_file())
        hashes = {path.name: _file_hash(path.resolve(), path.stat().st_mtime_ns) for path in paths}
        return Checkpoint(str(folder), None, sha256(hashes))
    pinned = context.revisions.get(model)
    if folder.exists() or model.startswith((".", "/", "~")) or len(pinned or "") > 40:
        raise InputError(f"{folder} holds no config.json; save a model there with save_pretrained")
    name, _, revision = model.partition("@")
    commit = pinned or (revision if _COMMIT.fullmatch(revision) else _commit(name, revision))
    return Checkpoint(name, commit, commit)


@cache
def _file_hash(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _commit(name: str, revision: str) -> str:
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision or None)).parent.name
    except GatedRepoError:
        raise InputError(
            f"{name!r} is gated; ask for access on its page on the Hub, then log in with "
            "`hf auth login` or set HF_TOKEN"
        ) from None
    except RepositoryNotFoundError:
        raise InputError(
            f"{name!r} is no folder beside this file, and the Hub did not give it: there is no "
            "such model, or it is private; check the name, or log in with `hf auth login`"
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name!r} is no folder beside this file, and the Hub did not give it: "
            f"{str(error).splitlines()[0]}"
        ) from None
