"""Small studies whose scores come from a script or a table."""

import sys

import numpy as np
import pandas as pd

from geoaft.workflow.auditing import Replay, audit_all
from tests.projects import gate

SCRIPT = """
import os, sys, time
method, skill, seed, splits, out = sys.argv[1:]
with open("calls.log", "a") as log:
    print(method, skill, seed, splits, sep="|", file=log)
if method == "crashes":
    sys.exit("out of luck")
if method == "hangs":
    if not os.fork():
        with open("grandchild", "w") as file:
            file.write(str(os.getpid()))
    time.sleep(60)
if method == "silent":
    sys.exit()
ballast = b"x" * (60_000_000 if method == "heavy" else 0)
shift = 0 if method == "unseeded" else 3 * int(seed)
with open(out, "w") as file:
    print("split,example,accuracy", file=file)
    for split in ("validation", "test"):
        right = float(skill) if split == "validation" else 30 - float(skill)
        for n in range(40 - (method == "short")):
            score = "nan" if method == "diverges" else int((n + shift) % 40 < right)
            print(split, n, score, sep=",", file=file)
"""
"""It gets `skill` of 40 right on validation and 30 − `skill` on test, so the two disagree."""


def external(methods=None, seeds=(0, 1, 2, 3, 4), **changes):
    placeholders = ["{method}", "{skill}", "{seed}", "{splits}", "{output}"]
    regime = {
        "task": "external",
        "command": [sys.executable, "-IS", "train.py", *placeholders],
        "metrics": {"accuracy": "higher"},
    }
    skills = methods or {"mine": [1, 2], "usual": [25, 20]}
    return {
        "format": 1,
        "study": "small",
        "seeds": {"search": [100], "final": list(seeds)},
        "search": {"trials": len(next(iter(skills.values())))},
        "regimes": {"own": regime},
        "methods": {m: {"kind": "external", "grid": {"skill": s}} for m, s in skills.items()},
        "gates": {} if methods else {"wins": claim()},
    } | changes


def imported(results="runs.csv", **changes):
    regime = {"task": "imported", "results": results, "metrics": {"accuracy": "higher"}}
    return {
        "format": 1,
        "study": "small",
        "regimes": {"own": regime},
        "methods": {"mine": {"kind": "external"}, "usual": {"kind": "external"}},
        "gates": {"wins": claim()},
    } | changes


def claim(**changes):
    return gate(regime="own", method="mine", comparators=["usual"]) | changes


def table(seeds=5, examples=60):
    random = np.random.default_rng(0)
    rows = [
        (method, seed, f"q{n}", int(random.random() < skill))
        for method, skill in (("mine", 0.9), ("usual", 0.4))
        for seed in range(seeds)
        for n in range(examples)
    ]
    return pd.DataFrame(rows, columns=["method", "seed", "example", "accuracy"])


def put(project, name, content):
    (path := project.file.parent / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
    return path


def prepare(project, study, rows=None):
    project.write(study)
    put(project, *(("train.py", SCRIPT) if rows is None else ("runs.csv", rows)))
    return project.freeze(study)


def calls(project):
    return (project.file.parent / "calls.log").read_text().splitlines()


def failures(replay=0):
    found = audit_all([], Replay(replay, runs_plugins=True))
    return {each.check: " ".join(each.problems) for each in found if each.problems}


def caveats():
    return " ".join(doubt for finding in audit_all([]) for doubt in finding.doubts)
