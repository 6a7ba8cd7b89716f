"""No example that a pilot scored reaches test."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image

from geoaft.data import piloted
from geoaft.data.own import OwnData
from geoaft.errors import InputError
from geoaft.protocol.freezing import plan_of
from geoaft.run_context import RunContext
from geoaft.training.pilot import tasks_on_data
from geoaft.workflow.piloting import pilot_cells
from tests.tasks.tables import measured, table_study
from tests.workflow.test_cli import geoaft

TABLE = measured(300).assign(name=lambda t: t.index, owner=lambda t: t.index // 2)
DATA = {"features": list("abcd")}


def task_of(project, table=None, data=DATA, **regime):
    file = project.write(table_study(data, **regime))
    if table is not None:
        table.to_csv(file.with_name("table.csv"), index=False)
    return next(tasks_on_data(plan_of(file), RunContext(file.parent)))[1]


def names(table, rows):
    return set(table["name"].iloc[rows])


def pilot(project, table, data=DATA, **regime):
    """Record a pilot, and give the names of the rows that it scored."""
    task = task_of(project, table, data, **regime)
    task.split_data.record_pilot()
    return names(table, task.division.validation)


CHANGES = {
    "appended": (TABLE, {}),
    "reordered": (TABLE.sample(frac=1, random_state=0), {}),
    "saved again": (TABLE.iloc[::-1, ::-1].astype({"a": "float32"}), {}),
    "shares": (TABLE[:210], {"train": 0.3, "validation": 0.1, "test": 0.6}),
    "seed": (TABLE[:210], {"split_seed": 1}),
    "capped": (TABLE, {"max_test": 30, "max_validation": 9}),
}


@pytest.mark.parametrize("data", [DATA, DATA | {"group": "owner"}], ids=["rows", "groups"])
@pytest.mark.parametrize("change", CHANGES)
def test_test_keeps_its_size_and_takes_no_piloted_row(project, change, data):
    table, splits = CHANGES[change]
    unpiloted = task_of(project, table, data, splits=splits).division
    scored = pilot(project, TABLE[:210], data)
    assert scored & names(table, unpiloted.test)
    for _ in range(2):  # a second pilot moves nothing into test either
        division = task_of(project, table, data, splits=splits).division
        assert not scored & names(table, division.test)
        assert len(division.test) == pytest.approx(len(unpiloted.test), rel=0.2 * ("group" in data))
        scored |= pilot(project, table, data, splits=splits)


@pytest.mark.parametrize("few_values", [False, True])
def test_a_pilot_leaves_the_split_that_it_tried_as_it_is(project, few_values):
    table = TABLE.assign(**{c: np.sign(TABLE[c]) for c in "abcd"}) if few_values else TABLE
    for rows in (table[:210], table):
        before = task_of(project, rows)
        before.split_data.record_pilot()
        assert task_of(project).facts().test_digest == before.facts().test_digest
        assert len(before.division.test) == 0.3 * len(rows)
    assert not names(table, before.split_data.piloted_rows) & names(table, before.division.test)


@pytest.mark.parametrize("table", [TABLE[:210], TABLE[::-1]], ids=["same", "longer"])
def test_other_columns_of_a_table_are_the_same_examples(project, table):
    scored = pilot(project, TABLE[:210])
    other = task_of(project, table, {"features": ["a", "b"]}, splits={"split_seed": 1})
    assert names(table, other.split_data.piloted_rows) == scored
    assert not scored & names(table, other.division.test)


def test_texts_and_images_are_known_again_among_new_ones(tmp_path):
    texts, images = OwnData(path="a.csv", text="t", label="y"), OwnData(path="images")
    for n, side in enumerate([2, 2, 2, 5]):
        (tmp_path / "images" / str(n % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (side, side), n).save(tmp_path / "images" / str(n % 2) / f"{9 - n}.png")
        if n == 2:
            (tmp_path / "a.csv").write_text("t,y\none,0\nTwo words,1\n")
            piloted.record(tmp_path, texts, np.array([1]))
            piloted.record(tmp_path, images, np.array([2]))
    (tmp_path / "a.csv").write_text("y;t\n0;two  words\n1;new\n0;one\n")
    assert piloted.scored_rows(tmp_path, texts).tolist() == [0]
    assert piloted.scored_rows(tmp_path, images).tolist() == [3]


def test_piloted_rows_are_left_out_of_an_assigned_test_or_refused_with_their_count(project):
    data = DATA | {"split": "part"}
    table = TABLE.assign(part=np.repeat(["train", "validation", "test"], 100))
    pilot(project, table, data)
    table["part"] = np.repeat(["train", "validation", "test"], [100, 50, 150])
    assert task_of(project, table, data).division.test.tolist() == list(range(200, 300))
    with pytest.raises(InputError, match="cannot take the 100 examples that a pilot scored"):
        task_of(project, table[:200], data)


def test_the_lock_alone_gives_the_split_and_an_amendment_needs_the_record(project):
    scored = pilot(project, TABLE[:210])
    planned = task_of(project, TABLE).division.test.tolist()
    assert project.freeze(table_study(DATA)).current.regimes["own"].setting.data.piloted == 42
    longer = project.amend(table_study(DATA, steps=6)).current
    assert [change.key for change in longer.changes] == [("regimes", "own", "steps")]
    shutil.rmtree(project.file.with_name("piloted"))
    assert task_of(project, steps=6).division.test.tolist() == planned
    assert not scored & set(planned)
    with pytest.raises(InputError, match="pilots had scored 42 of its examples"):
        project.amend(table_study(DATA, steps=7))


def test_a_later_pilot_moves_no_frozen_split_and_check_says_what_it_saw(project):
    frozen = task_of(project, TABLE).division.test
    project.freeze(table_study(DATA))
    seen = pilot(project, TABLE, splits={"split_seed": 1}) & names(TABLE, frozen)
    assert task_of(project).division.test.tolist() == frozen.tolist()
    assert f"a pilot has scored {len(seen)} examples of the frozen" in geoaft("check", project.file)


def test_a_pilot_that_cannot_record_scores_nothing(project):
    task_of(project, TABLE)
    project.file.with_name("piloted").write_text("")
    with pytest.raises(InputError, match="a pilot must record what it scores"):
        next(pilot_cells(plan_of(project.file), 1, RunContext(project.file.parent)))


def test_check_gives_each_margin_its_unit(project):
    claim = {"method": "lora", "comparators": ["base"], "margin": 0.02}
    gate = claim | {"kind": "superiority", "regime": "own", "metric": "log_loss"}
    task_of(project, TABLE)
    output = geoaft(
        "check", project.write(table_study(DATA) | {"map": claim, "gates": {"g": gate}})
    )
    assert re.search(r"g +superiority +own +lora +base +log_loss +0\.02\s", output)
    assert re.search(r"\(the map\) +own +lora +base +accuracy +2 points", output)
