"""A study's whole command, against a plain loop that runs the same fits in a process per core."""

import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import yaml

from benchmarks.common import REPOSITORY, copy_workflow, print_header, print_machine, print_row
from geoaft.gates.comparison import final_scores
from geoaft.protocol.freezing import freeze
from geoaft.protocol.yaml_file import read_yaml
from geoaft.store.metrics import read_store


def development_copy(name):
    """A registered study, with development seeds in place of its final ones."""
    study = read_yaml(REPOSITORY / f"preregistration/{name}.yaml") | {"run": "default"}
    study["seeds"]["final"] = [2000 + seed for seed in study["seeds"]["final"]]
    return study


def race_study(study, run_cell, cores, metric):
    """`run_cell` gives a cell's mean test score. Returns its gaps from ours, in points."""
    with TemporaryDirectory() as name:
        copy_workflow(folder := Path(name))
        (file := folder / "preregistration/study.yaml").write_text(yaml.safe_dump(study))
        plan = freeze(file).current
        start = perf_counter()
        command = [sys.executable, "-m", "snakemake", "--cores", str(cores)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        ours = perf_counter() - start
        store = read_store(folder / "results" / study["study"] / "metrics.parquet")
        print(f"snakemake took {ours:.0f} s; now the plain loop", flush=True)
        start = perf_counter()
        with chdir(folder), ProcessPoolExecutor(cores, get_context("spawn")) as pool:
            plain = list(pool.map(run_cell, [plan.cell(*pair) for pair in plan.pairs()]))
        theirs = perf_counter() - start
    means = [final_scores(plan, store, *pair, metric).mean() for pair in plan.pairs()]
    gaps = 100 * np.abs(np.subtract(means, plain))
    print_machine()
    print_header("Cells", "snakemake", "Plain loop", "Ratio", f"Gap in {metric}: median, largest")
    print_row(
        len(gaps),
        f"{ours:.0f} s",
        f"{theirs:.0f} s",
        f"{theirs / ours:.1f}×",
        f"{np.median(gaps):.1g}, {gaps.max():.2g} points, in {plan.pairs()[gaps.argmax()]}",
    )
    return gaps
