"""Learning curves: of the trials that were chosen, as means over their seeds."""

import pandas as pd

from geoaft.errors import InputError
from geoaft.report.summaries import Study
from geoaft.store import layout
from geoaft.store.parquet import read_table
from geoaft.store.record import CurvePoint

Curves = dict[str, dict[str, dict[float, float]]]
"""By regime, then method, then step."""


def learning_curves(study: Study) -> dict[str, Curves]:
    """For `train`, the loss, and for `validation`, the main metric. A lone point is no curve."""
    found: dict[str, Curves] = {"train": {}, "validation": {}}
    try:
        points, _ = read_table(study.results.folder / layout.CURVES, CurvePoint._fields)
    except InputError:  # no verdict rests on them, and an old result has none
        return found
    plan, key = study.plan, ["regime", "method", "seed", "trial"]
    chosen = [
        (*pair, *fit)
        for pair in plan.pairs()
        for fit in study.results.store.chosen_trials(*pair).items()
    ]
    points = points[pd.MultiIndex.from_frame(points[key]).isin(chosen)]
    main = points["regime"].map({name: r.main_metric for name, r in plan.regimes.items()})
    points = points[(points["split"] == "train") | (points["metric"] == main)]
    groups = points.groupby(["split", "regime", "method", "step"], as_index=False)
    for split, regime, method, step, value in groups["value"].mean().to_numpy():
        found[split].setdefault(regime, {}).setdefault(method, {})[step] = value
    return {
        split: {
            regime: curves[regime]
            for regime in plan.regimes
            if any(len(each) > 1 for each in curves.get(regime, {}).values())
        }
        for split, curves in found.items()
    }
