"""The workflow that comes with this installation, and the study folders that use it."""

import os
from pathlib import Path

from geoaft import files
from geoaft.errors import InputError, under

_HERE = Path(__file__).parent
ROOT = _HERE / "shipped" if (_HERE / "shipped").is_dir() else _HERE.parents[1]
"""Where the Snakefile, the rules and the profiles are: in the wheel, or else in the checkout."""
SNAKEFILE = str(ROOT / "Snakefile")
STARTER = Path("preregistration/starter.yaml")


def make_study_folder(folder: Path, template: str = "synthetic") -> None:
    """The folder may exist. If any of the files does, none is written."""
    sources = {Path(name): _HERE / "starter" / name for name in ("Snakefile", ".gitignore")}
    own = (path for path in (_HERE / "starter" / template).glob("[!.]*") if path.is_file())
    sources |= {STARTER.with_name(path.name): path for path in sorted(own)}
    sources |= {path.relative_to(ROOT): path for path in ROOT.glob("profiles/*/config.yaml")}
    for path in (folder / name for name in sources):
        files_in_the_way = (p for p in path.parents if p.exists() and not p.is_dir())
        if taken := path if os.path.lexists(path) else next(files_in_the_way, None):
            with under(file=taken):
                raise InputError("already exists, and is never overwritten; name another folder")
    for name, source in sources.items():
        files.write(folder / name, source.read_bytes())
