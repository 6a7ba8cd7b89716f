"""docs/own-study.md's preregistration, from a table as a spreadsheet saves it to its verdicts."""

import re
import shutil

import pandas as pd
import yaml

from benchmarks.common import REPOSITORY


def test_the_walk_through_reaches_a_sound_verdict_and_notices_a_changed_table(project, home):
    page = (REPOSITORY / "docs/own-study.md").read_text(encoding="utf-8")
    study = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]) | {"study": "small"}
    study["regimes"]["tickets"] |= {"model": "mine", "max_tokens": 16, "steps": 3}
    study["gates"]["beats-lora"]["max_parameter_ratio"] = 1.1  # the model is tiny
    folder = project.write(study).parent
    shutil.copytree(home / "bert", folder / "mine")
    table = pd.read_csv(home / "texts.csv").rename(columns={"text": "Message", "label": "Topic"})
    text = "Tickets;;;\n" + table.replace("c0", "NA").to_csv(sep=";", index=False)
    (folder / "tickets.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    project.freeze(study)
    project.snakemake()
    assert set(project.gates().index) == {"adapting-helps", "beats-lora"}
    assert not project.gates()["verdict"].isin(["incomplete", "invalid"]).any()
    assert "largest difference 0 " in " ".join(
        project.call("geoaft", "audit", "--replay", 1).split()
    )
    (folder / "tickets.csv").write_text(text.replace("w5 ", "w6 "), encoding="utf-8")
    assert "tickets.csv" in project.call("geoaft", "check", project.file, status=1)
