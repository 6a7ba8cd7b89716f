"""Users' tables, and a study of one."""

import numpy as np
import pandas as pd


def measured(rows, seed=0):
    """Three classes, of which the first column tells much."""
    labels = np.arange(rows) % 3
    features = np.random.RandomState(seed).normal(size=(rows, 4)).round(3)
    features[:, 0] += 4 * labels
    return pd.DataFrame(features.round(3), columns=list("abcd")).assign(label=labels)


def flawed():
    """With pandas' index as a column, a column on a large scale, and every row there twice."""
    table = measured(60).rename_axis("Unnamed: 0").reset_index()
    return pd.concat([table.assign(d=(table["d"] * 1000).round())] * 2)


def table_study(data=(), **regime):
    own = {"path": "table.csv", "features": ["*"], "label": "label", **dict(data)}
    return {
        "format": 1,
        "study": "small",
        "seeds": {"search": [100], "final": [0, 1, 2, 3, 4]},
        "search": {"trials": 1},
        "regimes": {"own": {"task": "prototype", "data": own, "steps": 5} | regime},
        "methods": {"lora": {"kind": "lora", "rank": 1, "grid": {"lr": [0.01]}}},
    }
