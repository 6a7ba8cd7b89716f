"""The whole `identifiability` command, against the same fits one by one in a process per core.

    python -m benchmarks.synthetic_study [--cores 2] [--regimes lp15 l1]

Final seeds are replaced by development seeds. The cost probe counts on GeoAFT's side.
"""

import argparse
import sys

import numpy as np

from benchmarks.plain_loop import run_cell
from benchmarks.whole_study import development_copy, race_study


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--regimes", nargs="+")
    arguments = parser.parse_args()
    study = development_copy("identifiability")
    if kept := arguments.regimes:
        study["regimes"] = {name: study["regimes"][name] for name in kept}
        study["gates"] = {name: g for name, g in study["gates"].items() if g["regime"] in kept}
    gaps = race_study(study, run_cell, arguments.cores, "recovery")
    if np.quantile(gaps, 0.9) > 0.5:  # a pair MLP's path is chaotic, so a few cells may differ
        sys.exit("the two sides do not compute the same fits")


if __name__ == "__main__":
    main()
