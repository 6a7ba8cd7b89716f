"""What jobs ask for, what is loaded ahead of them, and how they share GPUs."""

from dataclasses import replace

import pytest
from snakemake.iocontainers import Wildcards

from geoaft.workflow import gpus
from geoaft.workflow.snakefile import Run

FROZEN, ADAPTED = {"model": "some/model"}, {"model": "some/model", "layers": 2}


def run_with(options, **config):
    """The small study, as if its lock had these options for the digits. No model is loaded."""
    run = Run(config)
    study = run.study("small")
    lock = study.lock.model_copy(deep=True)
    lock.current.regimes["digits"].setting.options.update(options)
    run.studies["small"] = replace(study, lock=lock)
    return run


def wildcards(run, job, regime="digits"):
    study = run.study("small")
    record = next(iter(study.jobs_of(regime, "lora")))
    names = {
        "prepare": {"regime": study.preparations["digits"].name},
        "cell": {"cell": record.stem},
    }
    return Wildcards(fromdict={"study": "small"} | names.get(job, {}))


def asked(run, job, attempt=1):
    needs = run.needs(job).items()
    return {k: v(wildcards(run, job), attempt) if callable(v) else v for k, v in needs}


@pytest.mark.parametrize(
    ("options", "loading"),
    [({}, set()), (FROZEN, {"prepare"}), (ADAPTED, {"prepare", "cell", "costs"})],
)
def test_model_libraries_are_loaded_only_for_jobs_that_open_a_model(finished, options, loading):
    run = run_with(options)
    jobs = ("prepare", "cell", "costs")
    assert {job for job in jobs if run.loads_model(job, wildcards(run, job))} == loading
    assert not run.loads_model("cell", wildcards(run, "cell", "toy"))


def test_only_a_model_on_the_cpu_is_prepared_on_every_core(finished):
    runs = (run_with(FROZEN), run_with({}), run_with(FROZEN, device="cuda"))
    assert [run.threads_to_prepare(wildcards(run, "prepare"), 8) for run in runs] == [8, 1, 1]


def test_a_cell_asks_for_more_with_layers_steps_and_attempts_but_first_for_a_day_at_most(finished):
    frozen, adapted = asked(run_with(FROZEN), "cell"), asked(run_with(ADAPTED), "cell")
    assert frozen["mem_mb"] < adapted["mem_mb"]
    assert frozen["runtime"] < adapted["runtime"]
    assert asked(run_with(ADAPTED | {"steps": 10**6}), "cell")["runtime"] == 24 * 60
    assert asked(run_with(FROZEN), "cell", attempt=2) == {k: 2 * v for k, v in frozen.items()}


@pytest.mark.parametrize(("device", "wanted"), [("cpu", [0, 0, 0, 0]), ("cuda", [1, 1, 1, 0])])
def test_only_jobs_that_run_a_model_on_cuda_ask_for_a_gpu(finished, device, wanted):
    run = run_with({}, device=device)
    assert [asked(run, job)["gpu"] for job in ("prepare", "cell", "costs", "store")] == wanted


def test_jobs_hold_different_gpu_slots_and_a_freed_one_is_used_again(project):
    with gpus.free_slot() as first:
        with gpus.free_slot() as second, gpus.free_slot() as third:
            assert (first, second, third) == (0, 1, 2)
        with gpus.free_slot() as again:
            assert again == 1
