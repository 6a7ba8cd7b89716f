"""The time and memory of each command that a user calls, each in a new process.

    python -m benchmarks.commands [--parts commands growth ...] [--cores 2] [--repeats 3]

Studies take few steps here, since what is timed does not depend on them. `check` has them all.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter
from typing import NamedTuple

import yaml

from benchmarks.common import REPOSITORY, copy_workflow, print_header, print_machine, print_row
from geoaft.protocol.lock import read_lock
from geoaft.protocol.yaml_file import read_yaml
from geoaft.workflow.installed import STARTER

FILE = Path("preregistration/study.yaml")


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    """Of the largest process, apart from the training jobs that the warm server forks."""


def measure(folder, command, repeats=1, before=lambda: None):
    """The median of each cost. `command` is a module and its arguments."""
    costs = []
    for _ in range(repeats):
        before()
        with TemporaryFile("w+") as log:
            start = perf_counter()
            arguments = [sys.executable, "-m", *command.split()]
            process = subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = perf_counter() - start
            if status:
                log.seek(0)
                sys.exit(f"{command} failed:\n{log.read()}")
        costs.append((seconds, usage.ru_maxrss / 1024))
    return Cost(*map(median, zip(*costs, strict=True)))


def shown(cost):
    return f"{cost.seconds:.2f} s", f"{cost.mebibytes:,.0f} MiB"


def shortened(name):
    """A registered study with two steps a fit, on seeds that no study reports."""
    study = read_yaml(REPOSITORY / f"preregistration/{name}.yaml")
    study["seeds"]["final"] = [2000 + seed for seed in study["seeds"]["final"]]
    study["regimes"] = {name: regime | {"steps": 2} for name, regime in study["regimes"].items()}
    return study


def study_folder(parent, name, study):
    (folder := parent / name).mkdir()
    copy_workflow(folder)
    (folder / FILE).write_text(yaml.safe_dump(study))
    return folder


def commands(parent, cores, repeats):
    folder = study_folder(parent, "commands", shortened("identifiability"))
    run = f"snakemake --cores {cores}"

    def row(label, command, limit="", **options):
        print_row(label, *shown(measure(folder, command, repeats, **options)), limit)

    print_header("Command", "Time", "Peak memory", "Limit")
    row("`geoaft --help`", "geoaft --help", "0.3 s")
    row("`geoaft schema`", "geoaft schema")
    for path in sorted(REPOSITORY.glob("preregistration/*.yaml")):
        if read_yaml(path).get("run", "default") == "default":
            shutil.copy(path, folder)
            row(f"`geoaft check`, `{path.stem}`", f"geoaft check {path.name}", "5 s")
    lock = (folder / FILE).with_suffix(".lock")
    row("`geoaft freeze`", f"geoaft freeze {FILE}", before=lambda: lock.unlink(missing_ok=True))
    measure(folder, run)
    row("`snakemake`, with nothing to do", run, "3 s")
    row("`snakemake report`", f"{run} report")
    row("`geoaft audit`", "geoaft audit")
    row("`snakemake publish`", f"{run} publish")

    def edit():
        study = read_yaml(folder / FILE)
        study["map"]["margin"] *= 2
        (folder / FILE).write_text(yaml.safe_dump(study))

    row("`geoaft amend`", f"geoaft amend {FILE} --reason timing", before=edit)
    steps = {
        "`geoaft init`": (parent, "geoaft init starter"),
        "`geoaft pilot`": (parent / "starter", f"geoaft pilot {STARTER} --cores {cores}"),
        "`geoaft freeze`": (parent / "starter", f"geoaft freeze {STARTER}"),
        "`snakemake`": (parent / "starter", run),
        "`geoaft audit --replay 3`": (parent / "starter", "geoaft audit --replay 3"),
    }
    for label, step in steps.items():
        print_row(f"The starter: {label}", *shown(measure(*step)), "")


def growth(parent, cores, repeats):
    run = f"snakemake --cores {cores}"
    stages = {
        "`freeze`": (f"geoaft freeze {FILE}", 1),
        "The DAG": (f"{run} --dry-run", repeats),
        "The run": (run, 1),
        "Nothing to do": (run, repeats),
        "`audit`": ("geoaft audit", 1),
    }
    costs, cells = [], []
    for times in (1, 10):
        study = shortened("identifiability")
        regimes = list(study["regimes"].items())
        study["regimes"] |= {f"{name}_{n}": r for name, r in regimes for n in range(1, times)}
        folder = study_folder(parent, f"times-{times}", study)
        costs.append([measure(folder, *stage) for stage in stages.values()])
        cells.append(len(read_lock((folder / FILE).with_suffix(".lock")).current.pairs()))
    print_header("Stage", *(f"{n} cells: time, memory" for n in cells), "Growth")
    for stage, small, large in zip(stages, *costs, strict=True):
        ratios = ", ".join(f"{b / a:.1f}×" for a, b in zip(small, large, strict=True))
        print_row(stage, ", ".join(shown(small)), ", ".join(shown(large)), ratios)


def store(parent, cores, repeats):
    """Many seeds of a small data set, each with a row for every test example."""
    from pyarrow.parquet import read_metadata  # late: a child's peak memory starts at its parent's

    study = shortened("digits")
    study["seeds"]["final"] = list(range(2000, 2050))
    folder = study_folder(parent, "store", study)
    measure(folder, f"geoaft freeze {FILE}")
    measure(folder, f"snakemake --cores {cores}")
    rows = read_metadata(folder / "results/digits/metrics.parquet").num_rows
    print_header(f"With a store of {rows:,} rows", "Time", "Peak memory")
    for job in ("store digits", "gates digits", f"report {cores}"):
        cost = measure(folder, f"geoaft.workflow.jobs {job}", repeats)
        print_row(f"The {job.split()[0]} job", *shown(cost))
    print_row("`geoaft audit`", *shown(measure(folder, "geoaft audit", repeats)))


def published(parent, cores, repeats):
    (folder := parent / "published").mkdir()
    copy_workflow(folder)
    for name in ("preregistration", "results/published", "docs"):
        shutil.copytree(REPOSITORY / name, folder / name, dirs_exist_ok=True)
    print_header("With every published study", "Time", "Peak memory")
    for command in (f"snakemake --cores {cores} report", "geoaft audit"):
        print_row(f"`{command}`", *shown(measure(folder, command, repeats)))


PARTS = {part.__name__: part for part in (commands, growth, store, published)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with TemporaryDirectory() as parent:
        for name in arguments.parts:
            PARTS[name](Path(parent), arguments.cores, arguments.repeats)
    print()
    print_machine()


if __name__ == "__main__":
    main()
