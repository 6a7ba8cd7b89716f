"""Are GeoAFT and LoRA trained properly? Each must recover a teacher that it can express.

    python -m benchmarks.recovery

Trials are chosen as in `identifiability`, then retrained on 20 development seeds, apart from the
registered ones, and scored on validation data.
"""

import sys

import numpy as np

from benchmarks.common import REPOSITORY, print_header, print_row
from geoaft.protocol.freezing import plan_of
from geoaft.training.cell import Fit, Trainer

CELLS = [
    ("lp15", "geoaft_lp"),
    ("l1", "geoaft_l1"),
    ("mahalanobis", "geoaft_mahalanobis"),
    ("rational_quadratic", "geoaft_rq"),
    ("bilinear", "lora_r2"),
]
SEEDS = range(1000, 1020)


def main():
    plan, good = plan_of(REPOSITORY / "preregistration/identifiability.yaml"), True
    print_header("Teacher", "Method", "Mean recovery", "Lowest", "p within 0.05")
    for pair in CELLS:
        trainer = Trainer(plan.cell(*pair))
        trial = trainer.select(trainer.search())
        fits = trainer.untrained([Fit(trial, seed) for seed in SEEDS])
        fits.train()
        outcome = fits.score(fits.problem.validation)
        recovery = 100 * np.array(outcome.metrics["recovery"].tolist())
        errors = outcome.description.get("p_error")
        hits = None if errors is None else int((errors <= 0.05).sum())
        found = "" if hits is None else f"{hits} of {len(SEEDS)}"
        print_row(*pair, f"{recovery.mean():.2f}", f"{recovery.min():.2f}", found)
        good &= recovery.mean() >= 98 and (hits is None or hits >= 18)
    sys.exit(0 if good else "a method does not recover its own teacher")


if __name__ == "__main__":
    main()
