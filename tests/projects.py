"""Throw-away study folders."""

import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import yaml

from benchmarks.common import REPOSITORY, copy_workflow
from geoaft.gates.amendments import GATES
from geoaft.gates.results import read_results, write_verdicts
from geoaft.report.page import write_report
from geoaft.store.metrics import read_store, write_store
from geoaft.store.record import PROBED_COSTS
from geoaft.workflow import registering
from geoaft.workflow.built_in_jobs import probe_cells
from geoaft.workflow.collecting import collect
from geoaft.workflow.running import train_job
from geoaft.workflow.studies import open_study

TOY = {
    "task": "synthetic",
    "teacher": {"family": "squared_l2", "dim": 2},
    "head_dim": 4,
    "tokens": 6,
    "steps": 60,
    "train_sequences": 32,
    "validation_sequences": 8,
    "test_sequences": 8,
}


def small_study(**changes):
    """Both designs, a gate that passes and one that fails, in about a second of training."""
    study = {
        "format": 1,
        "study": "small",
        "seeds": {"search": [100, 101], "final": list(range(8))},
        "search": {"trials": 2, "selection": "once"},
        "regimes": {
            "toy": TOY,
            "digits": {"task": "prototype", "data": "digits", "latent_dim": 4, "steps": 20},
        },
        "methods": {
            "geometry": {
                "kind": "geoaft",
                "family": "squared_l2",
                "dim": 2,
                "grid": {"lr": [0.001, 0.1]},
            },
            "lora": {"kind": "lora", "rank": 1, "grid": {"lr": [0.001, 0.03]}},
        },
        "map": {"method": "geometry", "comparators": ["lora"], "margin": 0.02},
        "gates": {
            "wins": gate(),
            "loses": gate(method="lora", comparators=["geometry"]),
            "real": gate(regime="digits", kind="non_inferiority"),
        },
    }
    return yaml.safe_load(yaml.safe_dump(study | changes))  # a deep copy


def gate(**changes):
    claim = {"kind": "superiority", "regime": "toy", "method": "geometry", "comparators": ["lora"]}
    return claim | {"margin": 0.05} | changes


def touched(lock):
    """The gates whose wording or cells differ between a lock's first revision and its last."""
    first, last = lock.revisions[0], lock.current
    return {key for key in last.gates() if GATES.terms(first, key) != GATES.terms(last, key)}


def cell_records():
    """The record of each of the small study's cells, which are one job each."""
    return {job.cell.pair: path for path, job in open_study("small").jobs.items()}


def assert_same_bits(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@dataclass
class Project:
    root: Path
    draws_figures: bool = False
    """They take most of a report's time, so only the tests that concern them have them drawn."""

    @property
    def file(self):
        return self.root / "preregistration/small.yaml"

    @property
    def lock(self):
        return self.file.with_suffix(".lock")

    @property
    def folder(self):
        return self.root / "results/small"

    @property
    def report(self):
        return self.root / "reports/index.html"

    def pages(self):
        """The overview and every study's page."""
        return "".join(path.read_text("utf-8") for path in self.root.glob("reports/**/*.html"))

    def write(self, study):
        if not (self.root / "Snakefile").exists():
            copy_workflow(self.root)
        file = self.file.with_stem(study["study"])
        file.write_text(yaml.safe_dump(study), encoding="utf-8")
        return file

    def freeze(self, study):
        return registering.freeze(self.write(study))

    def amend(self, study, reason="a test"):
        return registering.amend(self.write(study), reason)

    def start_over(self, study):
        """Another protocol, as if no test score had been seen. Cells that it shares are reused."""
        for path in (self.lock, *self.folder.glob("*.*"), *self.folder.glob("cells/*.lock")):
            path.unlink(missing_ok=True)
        return self.freeze(study)

    def results(self):
        return read_results(self.folder)

    def quality(self):
        rows = pd.read_parquet(self.folder / "metrics.parquet")
        return rows[~rows["metric"].isin(PROBED_COSTS)].reset_index(drop=True)

    def gates(self):
        return self.results().verdicts().set_index("gate")

    def run_in_process(self):
        """What the workflow does, without a process for each job."""
        study = open_study("small")
        for path in study.jobs:
            if not path.exists():
                train_job(study, path)
        if not study.records()[-1].exists():
            probe_cells(study, study.cost_record)
        self.collect()

    def collect(self):
        collect(open_study("small"))
        write_verdicts(self.folder)
        self.render()

    def render(self):
        blank = patch("geoaft.report.exports.draw", return_value=[])
        with nullcontext() if self.draws_figures else blank:
            write_report(self.root)

    def forge(self, edit):
        """Edit the rows, then mend every hash and derived file, as a careful forger would."""
        store = read_store(self.folder / "metrics.parquet")
        write_store(self.folder / "metrics.parquet", edit(store.rows), store.provenance)
        write_verdicts(self.folder)
        self.render()

    def own_code(self):
        """Give the folder a copy of the package to edit. Its commands then use that copy."""
        shutil.copytree(REPOSITORY / "geoaft", self.root / "geoaft")
        return self.root / "geoaft"

    def start(self, module, *arguments, **options):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.root,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(self.root), str(REPOSITORY)])},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def call(self, module, *arguments, status=0, **options):
        process = self.start(module, *arguments, **options)
        output = process.communicate(timeout=240)[0]
        assert process.returncode == status, output
        return output

    def snakemake(self, *arguments, cores=2, status=0):
        return self.call("snakemake", "--cores", cores, *arguments, status=status)
