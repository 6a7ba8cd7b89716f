"""One run of a user's command, and the scores that it wrote."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from geoaft.data.files.columnar import read_columns
from geoaft.data.scores.scored import Scored
from geoaft.data.scores.tables import ScoreTable
from geoaft.errors import InputError
from geoaft.protocol.cell import Cell
from geoaft.protocol.outside import External, ExternalMethod
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import Resources

VALIDATION, TEST = "validation", "test"
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Ran:
    scores: dict[str, Scored]
    """Of the splits that were asked for, and no others."""
    seconds: float
    peak_bytes: float


class Command:
    """A cell's command. It exists only if the hashed files are as they were frozen."""

    def __init__(
        self, plan: Plan, cell: Cell, home: Path, say: Callable[[str], None] = lambda _: None
    ) -> None:
        self.cell, self.home, self.say = cell, home, say
        self.task = External.parse(cell.setting.options, from_lock=True)
        self.resources = plan.regimes[cell.regime].resources or Resources()
        self.check_files()

    def check_files(self) -> None:
        self.cell.setting.check_files(self.task.hashes(self.home))

    def run(self, trial: int, seed: int, splits: Sequence[str]) -> Ran:
        method = ExternalMethod.parse(self.cell.grid.trials[trial], from_lock=True)
        fit = f"{self.cell.method} in {self.cell.regime}, trial {trial}, seed {seed}"
        # The file goes at once, so that the test scores of a trial that loses are nowhere.
        with TemporaryDirectory(prefix="geoaft-") as folder:
            output = Path(folder, "scores.csv")
            supplied = {"method": self.cell.method, "seed": seed, "splits": ",".join(splits)}
            arguments = self.task.arguments(method.placeholders | supplied | {"output": output})
            print(f"$ {shlex.join(arguments)}", file=sys.stderr, flush=True)
            ended = self._supervised(arguments)
            if ended["fault"]:
                raise InputError(f"{fit}: the command {ended['fault']}")
            if not output.is_file():
                raise InputError(f"{fit}: the command wrote no file to {{output}}")
            try:
                scores = self._read(output, splits)
            except InputError as error:
                raise InputError(f"{fit}: in what the command wrote, {error}") from None
        self.say(f"{fit}: {ended['seconds']:.1f} s, {ended['peak_bytes'] / 1e6:,.0f} MB")
        return Ran(scores, ended["seconds"], ended["peak_bytes"])

    def _supervised(self, arguments: list[str]) -> dict[str, Any]:
        threads = str(self.resources.threads or self.cell.threads)
        environment = os.environ | dict.fromkeys(_THREADS, threads)
        # Last, so that `python` is found even where this environment was never activated.
        environment["PATH"] = os.pathsep.join(
            [*os.get_exec_path(), str(Path(sys.executable).parent)]
        )
        seconds = str(60 * self.resources.minutes)
        with subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR, seconds, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.home,
            env=environment,
            start_new_session=True,  # Ctrl-C must not end it before it has ended the command
        ) as supervisor:
            assert supervisor.stdout is not None
            ended: dict[str, Any] = json.loads(
                supervisor.stdout.read() or '{"fault": "was killed"}'
            )
        return ended

    def _read(self, output: Path, wanted: Sequence[str]) -> dict[str, Scored]:
        table = ScoreTable(read_columns(output, ["split", *self.cell.metrics]), self.cell.metrics)
        splits = table.splits() or table.columns.require("split")
        if absent := [name for name in wanted if name not in splits.cells]:
            raise InputError(f"no row has the split {absent[0]!r}")
        rows = np.flatnonzero(np.isin(splits.codes, [splits.cells.index(name) for name in wanted]))
        return {key[0]: fit for key, fit in table.fits([splits], rows, "the {} split".format)}
