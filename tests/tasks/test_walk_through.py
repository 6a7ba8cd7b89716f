"""docs/own-study.md as it is written, on tables as a spreadsheet saves them."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.common import REPOSITORY
from geoaft.gates.results import read_results
from tests.projects import Project

pytestmark = pytest.mark.real

COMPLAINTS = {
    "delivery": ["{} has not arrived", "{} went to the wrong address", "nobody brought {}"],
    "billing": ["I paid twice for {}", "{} cost more than you said", "{} is not on my invoice"],
    "NA": ["{} arrived broken", "{} stopped working", "a part of {} is missing"],
}
THINGS = ["card", "parcel", "phone", "order", "gift", "charger", "lamp", "kettle", "book", "chair"]
OPENINGS = ["", "Hello, ", "Sorry, but ", "Again: ", "Please help: ", "Good morning. "]
ENDINGS = [".", ". What now?", ", and I paid for fast delivery.", ". It is a present."]


def write_tables(folder):
    rows = [
        (opening + complaint.format(f"my {thing}") + ending, topic)
        for topic, complaints in COMPLAINTS.items()
        for complaint, thing, opening, ending in product(complaints, THINGS, OPENINGS, ENDINGS)
    ]
    table = pd.DataFrame(rows, columns=["Message", "Topic"]).sample(1000, random_state=0)
    for name, part in (
        ("train", table[:600]),
        ("validation", table[600:750]),
        ("test", table[750:]),
    ):
        text = "Tickets;\n" + part.to_csv(sep=";", index=False)
        (folder / f"{name}.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return table[750:]


def test_three_tables_lead_to_a_verdict_curves_and_an_adapter_in_use(project, monkeypatch):
    page = (REPOSITORY / "docs/own-study.md").read_text(encoding="utf-8")

    def blocks(language):
        return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)

    for program, *arguments in map(str.split, "".join(blocks("bash")).splitlines()):
        if program == "cd":
            monkeypatch.chdir(*arguments)
            project = Project(Path.cwd())
        elif program == "cp":
            test = write_tables(Path("preregistration"))
            Path("preregistration/tickets.yaml").write_text(*blocks("yaml"), encoding="utf-8")
        else:
            print(project.call(program, *arguments))
    verdicts = read_results(Path("results/tickets")).verdicts().set_index("gate")["verdict"]
    assert verdicts["adapting-helps"] == "passed"
    assert verdicts["beats-lora"] in ("passed", "failed", "inconclusive")

    exec("".join(blocks("python")), names := {})
    curves = names["losses"].groupby(["method", "step"])["value"].mean()
    assert all(curves[method].iloc[-1] < curves[method].iloc[0] for method in ("geoaft", "lora"))
    accuracy = np.mean(test["Message"].map(names["topic"]) == test["Topic"])
    stored = json.loads(Path("adapter/export.json").read_text())["stored_test_score"]
    assert accuracy == pytest.approx(stored)

    replayed = project.call("geoaft", "audit", "--replay", 1)
    assert "largest difference 0 " in " ".join(replayed.split())
    table = Path("preregistration/test.csv")
    table.write_bytes(table.read_bytes().replace(b"kettle", b"teapot"))
    assert "test.csv" in project.call("geoaft", "check", "preregistration/tickets.yaml", status=1)
