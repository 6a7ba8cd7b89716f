"""The whole command, in throw-away study folders."""

import os
import re
import resource
import shutil
import signal
import time
from contextlib import suppress

import psutil
import pytest

from geoaft.protocol import freezing
from geoaft.report.page import write_report
from geoaft.workflow.studies import open_study
from tests.projects import TOY, assert_same_bits, cell_records, small_study

pytestmark = pytest.mark.slow


def trained(output):
    """The cells that a run, or a dry run, trains."""
    return set(re.findall(r"small: training (\S+)-[0-9a-f]{16}", output))


def probed(project):
    rows = project.results().store.rows.query("metric == 'wall_seconds'")
    return set(zip(rows["regime"], rows["method"], strict=True))


def crash_before_writing(project, path):
    (hook := project.root / "sitecustomize.py").write_text(
        "import os, sys\n"
        f"sys.addaudithook(lambda event, x: event == 'open' and {path.name!r} in str(x[0])"
        " and str(x[0]).endswith('.partial') and os.abort())\n"
    )
    return hook


def running_in(session):
    """Whether any process of the session is left, but for those that only wait to be reaped."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


@pytest.fixture
def expected(finished):
    """The small study's quality metrics. Its folder is left frozen, with no results."""
    rows = finished.quality()
    shutil.rmtree(finished.root / "results")
    shutil.rmtree(finished.root / "reports")
    return rows


def test_a_run_is_repeatable_incremental_auditable_and_recomputed(finished, expected):
    output = finished.snakemake()
    assert len(trained(output)) == 6
    assert "small (this run): gates 2 passed, 1 failed" in output
    assert len(list((finished.folder / "logs").iterdir())) == 6 + 4
    assert_same_bits(finished.quality(), expected)
    assert "Nothing to be done" in finished.snakemake()

    study = small_study()
    study["gates"]["wins"]["margin"] = 0.06
    finished.amend(study)
    output = finished.snakemake()
    assert not trained(output)
    assert "measuring costs" not in output
    assert finished.gates().loc["wins", ["margin", "exploratory_verdict"]].tolist() == [
        0.05,
        "passed",
    ]

    finished.snakemake("publish")
    assert "Sound." in finished.snakemake("audit")
    shutil.rmtree(finished.folder)  # as in a fresh clone
    assert "small (published)" in finished.snakemake("report")
    output = finished.snakemake(cores=1)
    assert len(trained(output)) == 6
    assert "reproduced: 5 of 5 verdicts agree with the published run" in output
    assert_same_bits(finished.quality(), expected)


def test_only_cells_whose_slice_or_code_changed_are_trained_again(finished):
    package = finished.own_code()

    def after_editing(*names, added="EDITED = True"):
        originals = {package / name: (package / name).read_text() for name in names}
        for path, text in originals.items():
            path.write_text(f"{text}\n{added}\n")
        cells = trained(finished.snakemake("--dry-run"))
        for path, text in originals.items():
            path.write_text(text)
        return cells

    unused = ("geometry/lp.py", "methods/pair_mlp.py", "registry.py", "gates/statistics.py")
    unused += ("protocol/schema.py", "kernels/cuda/tiles.py", "data/files/tables.py")
    assert after_editing(*unused, "report/templates/index.html") == set()
    assert after_editing("training/loop.py", added='# A comment.\n"""A docstring."""') == set()
    # The toy regime's teacher has this family too.
    assert after_editing("geometry/squared_l2.py") == {
        "digits-geometry",
        "toy-base",
        "toy-geometry",
        "toy-lora",
    }
    assert len(after_editing("training/optimisers.py")) == 6
    study = small_study()
    study["methods"]["lora"]["rank"] = 2
    finished.amend(study)
    assert trained(finished.snakemake("--dry-run")) == {"toy-lora", "digits-lora"}


def test_after_kill_9_the_user_is_told_one_command_and_gets_the_same_numbers(finished, expected):
    process = finished.start("snakemake", "--cores", 2, start_new_session=True)
    while not any(finished.folder.glob("cells/*.json")):
        assert process.poll() is None
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert not (finished.folder / "metrics.parquet").exists()
    assert "run: snakemake --unlock" in finished.snakemake(status=1)
    finished.call("snakemake", "--unlock")
    finished.snakemake()
    assert_same_bits(finished.quality(), expected)


@pytest.mark.parametrize("stop", ["Ctrl-C", "kill", "kill -9"])
def test_stopping_a_run_stops_its_jobs_with_no_traceback(project, stop):
    endless = {"toy": TOY | {"steps": 10_000_000}}
    project.freeze(small_study(study="2024_01", regimes=endless, gates={}))
    arguments = ("--cores", 2, "--config", "study=2024_01")  # Snakemake reads it as a number
    process = project.start("snakemake", *arguments, start_new_session=True)
    try:
        while not any(project.root.glob("results/2024_01/logs/toy-*")):
            assert process.poll() is None
            time.sleep(0.05)
        if stop == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.send_signal(signal.SIGKILL if stop == "kill -9" else signal.SIGTERM)
        output, deadline = process.communicate(timeout=60)[0], time.monotonic() + 60
        while running_in(process.pid):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert "Traceback" not in output
    assert not project.report.exists()


def test_removing_a_studys_results_takes_it_out_of_the_report(finished):
    other = shutil.copytree(finished.folder, finished.folder.with_name("other"))
    write_report(finished.root)
    assert (finished.root / "reports/tables/other/other-gates.csv").exists()
    shutil.rmtree(other)
    assert not trained(finished.snakemake())
    assert "other.html" not in finished.pages()
    assert not any(finished.root.glob("reports/*/other*"))


def test_a_crashed_cell_stops_neither_the_others_nor_the_report(finished, expected):
    record = cell_records()["digits", "lora"]
    crash = crash_before_writing(finished, record)
    assert "the job crashed, or was killed" in finished.snakemake(status=1)
    assert finished.gates()["verdict"].to_dict() == {
        "wins": "passed",
        "loses": "failed",
        "real": "incomplete",
    }
    assert "1 incomplete" in finished.pages()
    assert probed(finished) == set(cell_records()) - {("digits", "lora")}
    crash.unlink()
    assert trained(finished.snakemake()) == {"digits-lora"}
    assert len(probed(finished)) == 6
    assert_same_bits(finished.quality(), expected)
    assert "incomplete</b>" not in finished.pages()


def test_a_failed_preparation_holds_back_only_the_unfinished_cells_of_its_regime(finished):
    study = open_study("small")
    for regime in ("toy", "digits"):
        cell_records()[regime, "lora"].unlink()
    crash_before_writing(finished, study.preparations["digits"])
    output = finished.snakemake(status=1)
    assert set(re.findall(r"preparing (\w+)", output)) == {"digits"}
    assert trained(output) == {"toy-lora"}
    assert probed(finished) == set(cell_records()) - {("digits", "lora")}
    assert "1 incomplete" in finished.pages()


def test_a_regime_whose_cells_are_done_is_not_prepared_and_a_device_retrains_nothing(finished):
    cell_records()["toy", "lora"].unlink()
    output = finished.snakemake("--dry-run", "--config", "device=cuda")
    assert trained(output) == {"toy-lora"}
    assert "preparing" not in output
    output = finished.snakemake("--config", "device=gpu", status=1)
    assert output.endswith("Error: --config device: no device 'gpu'; use cpu or cuda\n")


def test_cuda_is_refused_where_no_gpu_shows_and_the_folder_stays_unlocked(finished, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cell_records()["toy", "lora"].unlink()
    output = finished.snakemake("--config", "device=cuda", status=1)
    assert "cuda was asked for, but torch finds no GPU" in output
    assert "Traceback" not in output
    assert not any(finished.root.glob(".snakemake/locks/*"))


def test_a_write_that_runs_out_of_room_leaves_no_partial_file(finished):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    record = cell_records()["digits", "lora"]
    record.unlink()
    before = {path: path.read_bytes() for path in finished.folder.rglob("*.*")}
    for job in (("cell", "cpu", "small", record), ("store", "small"), ("gates", "small")):
        output = finished.call("geoaft.workflow.jobs", *job, status=1, preexec_fn=little_room)
        assert output.splitlines()[-1].startswith("Error: ")
        assert "Traceback" not in output
    assert {path: path.read_bytes() for path in finished.folder.rglob("*.*")} == before


def test_an_unfrozen_or_edited_file_stops_the_run_but_not_the_report(finished):
    finished.write(small_study(study="draft"))
    output = finished.snakemake(status=1)
    assert output.endswith(
        "Error: preregistration/draft.yaml: not frozen; "
        "run `geoaft freeze preregistration/draft.yaml`\n"
    )
    finished.write(small_study(gates={}))
    output = finished.snakemake("--config", "study=small", status=1)
    assert "Error: preregistration/small.yaml: gates.loses: edited since it was frozen" in output
    assert "Traceback" not in output
    (finished.root / "torch.py").write_text("raise SystemExit('torch was imported')")
    assert "small (this run)" in finished.snakemake("report")


def test_data_changed_since_freezing_is_refused_by_name_and_other_regimes_run(project):
    table = project.root / "preregistration/mine.csv"
    own = {"path": table.name, "features": ["x", "y"], "label": "kind"}
    regimes = {"toy": TOY, "mine": {"task": "prototype", "data": own, "steps": 2}}
    file = project.write(small_study(regimes=regimes, gates={}))
    table.write_text("x,y,kind\n" + "".join(f"{n},{n * n % 7},{n % 2}\n" for n in range(40)))
    freezing.freeze(file)
    table.write_text(table.read_text().replace("\n39,", "\n93,"))
    output = project.snakemake(status=1)
    assert re.search(r"small.yaml: regimes.mine: .*changed since it was frozen", output)
    assert trained(output) == {"toy-base", "toy-geometry", "toy-lora"}
    assert project.report.exists()
