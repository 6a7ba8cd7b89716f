"""The whole `identifiability` command, against the same fits one by one in a process per core.

    python -m benchmarks.synthetic_study [--cores 2] [--regimes lp15 l1]

Final seeds are replaced by development seeds. The cost probe counts on GeoAFT's side.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import yaml

from benchmarks.common import REPOSITORY, copy_workflow, print_header, print_machine, print_row
from benchmarks.plain_loop import run_cell
from geoaft.gates.comparison import final_scores
from geoaft.protocol.freezing import freeze
from geoaft.protocol.yaml_file import read_yaml
from geoaft.store.metrics import read_store


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--regimes", nargs="+")
    arguments = parser.parse_args()
    study = read_yaml(REPOSITORY / "preregistration/identifiability.yaml")
    study["seeds"]["final"] = [2000 + seed for seed in study["seeds"]["final"]]
    if kept := arguments.regimes:
        study["regimes"] = {name: study["regimes"][name] for name in kept}
        study["gates"] = {name: g for name, g in study["gates"].items() if g["regime"] in kept}
    with TemporaryDirectory() as name:
        copy_workflow(folder := Path(name))
        (file := folder / "preregistration/identifiability.yaml").write_text(yaml.safe_dump(study))
        plan = freeze(file).current
        start = perf_counter()
        command = [sys.executable, "-m", "snakemake", "--cores", str(arguments.cores)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        ours = perf_counter() - start
        store = read_store(folder / "results/identifiability/metrics.parquet")
    print(f"snakemake took {ours:.0f} s; now the plain loop", flush=True)
    start = perf_counter()
    with ProcessPoolExecutor(arguments.cores, get_context("spawn")) as pool:
        plain = list(pool.map(run_cell, [plan.cell(*pair) for pair in plan.pairs()]))
    theirs = perf_counter() - start

    means = [final_scores(plan, store, *pair, "recovery").mean() for pair in plan.pairs()]
    gaps = 100 * np.abs(np.subtract(means, plain))
    print_machine()
    print_header(
        "Cells", "snakemake", "Plain loop", "Ratio", "Gap in mean recovery: median, largest"
    )
    print_row(
        len(gaps),
        f"{ours:.0f} s",
        f"{theirs:.0f} s",
        f"{theirs / ours:.1f}×",
        f"{np.median(gaps):.1g}, {gaps.max():.2g} points, in {plan.pairs()[gaps.argmax()]}",
    )
    if np.quantile(gaps, 0.9) > 0.5:  # a pair MLP's path is chaotic, so a few cells may differ
        sys.exit("the two sides do not compute the same fits")


if __name__ == "__main__":
    main()
