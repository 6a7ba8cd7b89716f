"""Each way of bending a result from outside is caught, by the check that should catch it."""

import shutil

import pandas as pd
import pytest

from geoaft.errors import InputError
from geoaft.store import layout
from geoaft.store.metrics import read_store, write_store
from geoaft.workflow.auditing import Replay, audit_all
from tests.projects import Project
from tests.runners.outside import (
    SCRIPT,
    calls,
    caveats,
    external,
    failures,
    imported,
    prepare,
    put,
    table,
)

EVERY_FIT = 10


@pytest.fixture(scope="module")
def _runs(tmp_path_factory):
    roots = {}
    for task, arguments in {"external": [external()], "imported": [imported(), table()]}.items():
        project = Project(tmp_path_factory.mktemp(task))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(project.root)
            prepare(project, *arguments)
            project.run_in_process()
        roots[task] = project.root
    return roots


@pytest.fixture(params=["external", "imported"])
def done(request, _runs, project):
    shutil.copytree(_runs[request.param], project.root, dirs_exist_ok=True)
    project.report.unlink()  # the page has its own tests
    project.render = lambda: None
    return project


only_external = pytest.mark.parametrize("done", ["external"], indirect=True)
only_imported = pytest.mark.parametrize("done", ["imported"], indirect=True)


def scores(rows, seed):
    is_test = (rows["method"] == "usual") & (rows["split"] == "test")
    return (is_test & (rows["seed"] == seed)).fillna(False).astype(bool)


def flip(rows):
    rows, first = rows.copy(), scores(rows, 3).idxmax()
    rows.loc[first, "value"] = 1 - rows.loc[first, "value"]
    return rows


def copy_a_seed(rows):
    rows = rows.copy()
    rows.loc[scores(rows, 3), "value"] = rows.loc[scores(rows, 1), "value"].to_numpy()
    return rows


@only_external
def test_validation_chooses_and_only_that_trials_test_scores_are_kept(done):
    rows = done.results().store.rows
    on_test = rows[rows["split"] == "test"].groupby(["method", "trial"])["value"].mean()
    assert on_test.to_dict() == {("mine", 1): 28 / 40, ("usual", 0): 5 / 40}
    assert len(calls(done)) == 2 * 2 * 5
    assert done.gates().loc["wins", "verdict"] == "passed"
    assert "all rest on that code" in caveats()
    assert not failures()


def test_a_changed_value(done):
    store = read_store(path := done.folder / layout.METRICS)
    write_store(path, flip(store.rows), store.provenance)
    assert "verdicts" in failures()


def test_a_value_changed_consistently_is_caught_only_by_a_replay(done):
    done.forge(flip)
    assert not failures()
    assert failures(EVERY_FIT) == {"replay": "usual in own, seed 3: accuracy differs by 1"}


@pytest.mark.parametrize(
    ("edit", "check", "message"),
    [
        (lambda rows: rows[rows["seed"].fillna(0) != 3], "cells, seeds and examples", "missing"),
        (lambda rows: rows[rows["example"].fillna(0) != 9], "cells, seeds and examples", "wrong"),
        (lambda r: pd.concat([r, r[scores(r, 3)]]), "cells, seeds and examples", "duplicated"),
        (copy_a_seed, "seeds are not copies", "usual in own: seeds 1 and 3"),
    ],
)
def test_rows_dropped_repeated_or_copied(done, edit, check, message):
    done.forge(lambda rows: edit(rows).reset_index(drop=True))
    assert message in failures()[check]


@only_imported
def test_a_seed_dropped_from_the_stores_own_account_too(done):
    store = read_store(path := done.folder / layout.METRICS)
    fewer = store.provenance.observed["own"].model_copy(update={"seeds": (0, 1, 2, 4)})
    write_store(path, store.rows, store.provenance.model_copy(update={"observed": {"own": fewer}}))
    assert "not those that were frozen" in failures()["hashes"]


@only_external
def test_a_trial_that_validation_did_not_choose(done):
    done.forge(lambda r: r.assign(trial=r["trial"].where(r["phase"] == "search", 1 - r["trial"])))
    assert "trial 1 was best on validation, not 0" in failures()["selections"]


def test_an_edited_script_or_table(done):
    (name,) = done.results().lock.current.hashes()
    put(done, name, SCRIPT.replace("30", "31") if name == "train.py" else table(examples=61))
    found = failures(replay=1)
    assert found["files"] == f"{name} has changed since it was hashed"
    assert "changed since it was frozen" in found["replay"]


@only_external
def test_a_command_is_replayed_only_when_asked_to_run_code(done):
    with pytest.raises(InputError, match=r"would execute `.*train\.py.*add --run-plugins"):
        audit_all([], Replay(1))
    assert len(calls(done)) == 20


def test_a_command_that_does_not_repeat_itself_is_unclear_and_not_a_forgery(project):
    project.write(study := external({"mine": [3]}, [0]))
    put(project, "train.py", SCRIPT.replace("30 -", "len([*open('calls.log')]) + 30 -"))
    project.freeze(study)
    project.run_in_process()
    (replay,) = (f for f in audit_all([], Replay(1, runs_plugins=True)) if f.check == "replay")
    assert not replay.problems
    assert "running the command again moves it by 0.025" in replay.doubts[0]
