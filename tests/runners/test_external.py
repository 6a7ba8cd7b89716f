"""A user's command, run for each trial and seed."""

import os
import time
from pathlib import Path

import psutil
import pytest
from snakemake.iocontainers import Wildcards

from geoaft.errors import InputError
from geoaft.protocol.freezing import plan_of
from geoaft.protocol.outside import External
from geoaft.run_context import RunContext
from geoaft.runners.pilot import pilot_cell
from geoaft.workflow import gpus, resources
from geoaft.workflow.collecting import collect
from geoaft.workflow.piloting import as_piloted, forecast
from geoaft.workflow.running import train_job
from geoaft.workflow.snakefile import Run
from geoaft.workflow.studies import open_study
from tests.projects import TOY
from tests.runners.outside import SCRIPT, calls, claim, external, failures, prepare, put


@pytest.fixture(autouse=True)
def _no_page(project):
    """It takes longer than these runs do. Whole runs of Snakemake still make one."""
    project.render = lambda: None


def run_jobs():
    study = open_study("small")
    for path in study.jobs:
        train_job(study, path)
    return study


def has_ended(pid):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def test_search_seeds_choose_without_test_and_the_final_run_is_asked_for_test_alone(project):
    prepare(project, external({"mine": [1, 2]}, [7], search={"trials": 2, "selection": "once"}))
    project.run_in_process()
    assert calls(project) == ["mine|1|100|validation", "mine|2|100|validation", "mine|2|7|test"]
    assert not failures(replay=1)


def test_a_pilot_never_asks_for_test_and_forecasts_the_gate(project):
    prepare(project, external())
    plan, context = plan_of(project.file), RunContext(project.file.parent)
    piloted = {pair: pilot_cell(plan, plan.cell(*pair), context) for pair in plan.pairs()}
    assert {call.split("|", 2)[2] for call in calls(project)} == {"100|validation"}
    found = forecast(as_piloted(plan, piloted), piloted)["wins", "own"]
    assert found.estimate == pytest.approx((2 - 25) / 40)


def test_a_value_stays_one_argument_and_reaches_no_shell(project):
    name = "a b; touch hacked $(touch hacked) {seed}"
    prepare(project, external({name: [3]}, [0]))
    run_jobs()
    assert calls(project) == [f"{name}|3|0|test"]
    assert not list(project.root.rglob("hacked"))


def test_braces_that_are_no_placeholder_stay():
    command = ["x", '{"r": 1}', "{{lr}}", "--on={on}", "{output}"]
    task = External.parse({"command": command, "metrics": {"a": "higher"}})
    assert task.arguments({"on": True, "output": "o"}) == [
        "x",
        '{"r": 1}',
        "{lr}",
        "--on=true",
        "o",
    ]


def test_the_peak_memory_is_the_commands_own(project):
    prepare(project, external({"heavy": [3], "light": [4]}, [0]))
    project.run_in_process()
    store = project.results().store
    heavy, light = (store.cost("own", m, "peak_memory_bytes") for m in ("heavy", "light"))
    assert light < 40e6 < 60e6 < heavy < 100e6
    assert store.cost("own", "heavy", "wall_seconds") > 0


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("crashes", "exited with status 1"),
        ("silent", "wrote no file"),
        ("diverges", "row 42, accuracy: 'nan' is not a finite number"),
    ],
)
def test_a_command_that_gives_no_scores_is_named(project, method, message):
    prepare(project, external({method: [3]}, [0]))
    with pytest.raises(InputError, match=f"{method} in own, trial 0, seed 0: .*{message}"):
        run_jobs()


def test_a_command_past_its_limit_is_stopped_with_what_it_started(project):
    study = external({"hangs": [3]}, [0])
    study["regimes"]["own"]["resources"] = {"minutes": 0.02}
    prepare(project, study)
    with pytest.raises(InputError, match=r"stopped at its limit of 0\.02 minutes"):
        run_jobs()
    assert has_ended(int((project.file.parent / "grandchild").read_text()))


def test_methods_with_copied_seeds_or_other_examples_are_left_out_by_name(project):
    prepare(project, external({"mine": [3], "short": [3], "unseeded": [3]}, [0, 1]))
    short, copied = collect(run_jobs())
    assert "seed 0 of 'short' lacks the example '39'" in short
    assert "seeds 0 and 1 of 'unseeded' are exact copies" in copied
    project.collect()
    assert project.results().store.scored_cells == [("own", "mine")]


def test_an_edited_script_runs_only_after_an_amendment_and_other_line_ends_are_no_edit(project):
    prepare(project, study := external({"mine": [3]}, [0]))
    put(project, "train.py", SCRIPT.replace("\n", "\r\n"))
    before = set(run_jobs().jobs)
    put(project, "train.py", SCRIPT + "# later")
    with pytest.raises(InputError, match=r"changed since it was frozen \('train.py'\)"):
        run_jobs()
    project.amend(study)
    assert before.isdisjoint(run_jobs().jobs)


def test_declared_resources_reach_the_job_and_amending_them_repeats_nothing(project):
    prepare(project, study := external())
    before = open_study("small").jobs
    study["regimes"]["own"]["resources"] = {"minutes": 1000, "mem_mb": 64_000, "gpus": 2}
    asked = project.amend(study).current.regimes["own"].resources
    assert open_study("small").jobs == before
    assert resources.to_run(next(iter(before.values())), asked) == (64_500, 2 * 1000 + 5)


def test_commands_that_run_together_are_shown_different_gpus(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    with gpus.free_slot(), gpus.shown(2):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "5,6"


def test_built_in_and_external_regimes_share_a_study(project):
    study = external({"mine": [3]}, [0])
    study["regimes"]["toy"] = TOY | {"steps": 2}
    study["methods"]["lora"] = {"kind": "lora", "rank": 1}
    plan = prepare(project, study).current
    assert plan.pairs() == [("own", "mine"), ("toy", "base"), ("toy", "lora")]
    project.run_in_process()
    assert not failures(replay=3)


@pytest.mark.parametrize(
    ("block", "change", "message"),
    [
        ("own", {"command": ["x", "{seed}", "{skill}"]}, 'write its scores to "{output}"'),
        ("own", {"command": ["x", "{skill}", "{output}"]}, "every seed would be the same run"),
        ("own", {"command": "python train.py"}, "command: expected a list"),
        ("own", {"command": ["{skill}{seed}{output}{lr}"]}, "'mine' has no option for {lr}"),
        ("own", {"file": "train.py"}, "did you mean 'files'"),
        ("own", {"files": ["data.csv"]}, "files: there is no data.csv"),
        ("own", {"metrics": {"seed": "higher"}}, "'seed' cannot name a metric"),
        ("mine", {"rank": 4}, "methods.mine.rank: no command has {rank}"),
        ("mine", {"seed": 4}, "GeoAFT fills in {seed} itself"),
        ("mine", {"grid": {"skill": [1, 2, 3]}}, "search.trials is 2"),
        ("mine", {"kind": "lora"}, "write `kind: external`"),
        ("wins", {"max_parameter_ratio": 1}, "give it `trainable_parameters`"),
        ("wins", claim(comparators=["base"]), "no method 'base'"),
    ],
)
def test_a_study_that_could_not_work_is_refused_before_anything_runs(
    project, block, change, message
):
    study = external()
    (study["regimes"] | study["methods"] | study["gates"])[block].update(change)
    with pytest.raises(InputError) as error:
        prepare(project, study)
    assert message in str(error.value)


@pytest.mark.slow
def test_in_snakemake_a_failure_takes_only_its_own_cell_and_names_its_log(project):
    prepare(project, external({"mine": [3], "crashes": [3]}, [0]))
    output = project.snakemake(cores=1, status=1)
    (log,) = Path("results/small/logs").glob("own-crashes-*")
    assert f"exited with status 1 (the log is {log})" in output
    assert "out of luck" in log.read_text()
    assert project.results().store.scored_cells == [("own", "mine")]
    assert "not run" in project.pages()


@pytest.mark.slow
def test_killing_a_run_ends_its_command(project):
    prepare(project, external({"hangs": [3]}, [0]))
    run, marker = project.start("snakemake", "--cores", 1), project.file.parent / "grandchild"
    while run.poll() is None and not (marker.exists() and marker.read_text()):
        time.sleep(0.05)
    run.kill()
    run.communicate()
    assert has_ended(int(marker.read_text()))


def test_snakemake_is_asked_for_what_the_regime_declares(project):
    study = external({"mine": [3]}, [0])
    study["regimes"]["own"]["resources"] = {"minutes": 7, "mem_mb": 1500, "threads": 2, "gpus": 3}
    prepare(project, study)
    run, (record,) = Run({}), open_study("small").jobs
    wildcards = Wildcards(fromdict={"study": "small", "cell": record.stem})
    asked = {name: amount(wildcards, 1) for name, amount in run.needs("cell").items()}
    assert (asked, run.threads(wildcards)) == ({"mem_mb": 2000, "runtime": 12, "gpu": 3}, 2)
