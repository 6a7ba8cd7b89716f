"""From a table of results to the report: `python -m benchmarks.importing [EXAMPLES ...]`.

Ten methods and five seeds, through the commands that a user runs. Memory is the largest process's.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.common import REPOSITORY, copy_workflow, print_header, print_machine, print_row

METHODS, SEEDS = [f"method{n}" for n in range(10)], 5
FILE = "preregistration/many.yaml"
STEPS = {
    "Freeze": ("geoaft", "freeze", FILE),
    "Run to the report": ("snakemake", "--cores", "1"),
    "Audit": ("geoaft", "audit"),
}


def write_study(folder, examples):
    """A line at a time, since a child's peak memory starts from this process's."""
    import numpy as np

    copy_workflow(folder)
    random = np.random.default_rng(0)
    difficulty = random.normal(size=examples)
    with (folder / "preregistration/runs.csv").open("w") as file:
        file.write("method,seed,example,accuracy\n")
        for skill, method in enumerate(METHODS):
            for seed in range(SEEDS):
                right = 0.02 * skill + random.normal(size=examples) > difficulty
                file.writelines(
                    f"{method},{seed},q{n},{x:d}\n" for n, x in enumerate(right.tolist())
                )
    sides = {"method": METHODS[-1], "comparators": METHODS[:-1]}
    study = {
        "format": 1,
        "study": "many",
        "regimes": {
            "runs": {"task": "imported", "results": "runs.csv", "metrics": {"accuracy": "higher"}}
        },
        "methods": {method: {"kind": "external"} for method in METHODS},
        "map": sides | {"margin": 0.01},
        "gates": {"best": sides | {"kind": "superiority", "regime": "runs", "margin": 0}},
    }
    (folder / FILE).write_text(json.dumps(study))


def measure(folder, arguments):
    """Wall seconds, processor seconds and peak megabytes."""
    start, log = perf_counter(), folder / "output.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(REPOSITORY)},
            stdout=output,
            stderr=output,
        )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(log.read_text())
    return perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(sizes):
    print_header("Rows", "Step", "Seconds", "Processor seconds", "Peak MB")
    for examples in sizes:
        with TemporaryDirectory() as name:
            write_study(folder := Path(name), examples)
            for step, arguments in STEPS.items():
                wall, processor, peak = measure(folder, arguments)
                rows = f"{len(METHODS) * SEEDS * examples:,}"
                print_row(rows, step, f"{wall:.1f}", f"{processor:.1f}", f"{peak:,.0f}")
    print_machine()


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5_000, 50_000])
