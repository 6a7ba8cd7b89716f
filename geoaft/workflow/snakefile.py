"""What the Snakefile needs besides its rules."""

import os
import shlex
import sys
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import geoaft
from geoaft.errors import InputError
from geoaft.store import layout
from geoaft.workflow.studies import FrozenStudy, select

PYTHON = shlex.quote(sys.executable)
JOB = f"{PYTHON} -m geoaft.workflow.jobs"
WARM_JOB = f"{PYTHON} -m geoaft.workflow.warm"


class Run:
    """The chosen studies. They are opened on first use, so `report` and `audit` need none."""

    def __init__(self, wanted: object) -> None:
        # Snakemake parses `--config study=a,b`, so it may arrive as a number or a list.
        given = (
            wanted if isinstance(wanted, list) else str("" if wanted is None else wanted).split(",")
        )
        self.names = [name for name in (str(name).strip() for name in given) if name]
        self.opened = False

    @cached_property
    def studies(self) -> dict[str, FrozenStudy]:
        try:
            studies = select(self.names)
        except InputError as error:
            _stop(error)
        self.opened = True
        return studies

    def study(self, name: str) -> FrozenStudy:
        return self.studies[name]

    def named_folders(self) -> list[Path]:
        """The named studies' result folders. No name, or `all`, leaves the audit its default."""
        folders = []
        for name in [] if "all" in self.names else self.names:
            places = [place / name for place in (layout.RESULTS, layout.PUBLISHED)]
            folders += [folder for folder in places if folder.is_dir()] or places[:1]
        return folders

    def verdicts(self) -> list[Path]:
        return [study.folder / layout.GATES for study in self.studies.values()]

    def everything(self) -> list[Path]:
        """Records and stores are named too, or Snakemake would not remake one that is missing."""
        return [
            path
            for study in self.studies.values()
            for path in (*study.records(), *(study.folder / name for name in layout.EVIDENCE))
        ]


def code_files(package: str) -> list[Path]:
    """A package's files, as inputs of the rule that runs it, so that an edit runs it again."""
    paths = (Path(geoaft.__file__).parent / package).rglob("*")
    return sorted(path for path in paths if path.suffix in (".py", ".html", ".css"))


def _stop(error: InputError) -> NoReturn:
    # Snakemake wraps whatever an input function raises, SystemExit too, in a traceback.
    print(f"Error: {error}", file=sys.stderr, flush=True)
    os._exit(1)


def explain_stale_lock() -> None:
    if "--unlock" not in sys.argv and any(Path(".snakemake/locks").glob("*")):
        print(
            "Another run holds this folder, or one was killed. If none is active, run: "
            "snakemake --unlock",
            file=sys.stderr,
        )
