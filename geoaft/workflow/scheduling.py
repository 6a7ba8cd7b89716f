"""Where GeoAFT steers Snakemake itself. It is here, as a user's own profile would replace ours."""

import sys
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.settings.enums import RerunTrigger

from geoaft.errors import InputError
from geoaft.workflow import gpus, lifeline, warm
from geoaft.workflow.earlier import take_over
from geoaft.workflow.snakefile import Run, Wildcards

Workflow = Any
"""Snakemake's `workflow`, which has few types."""


def cell_inputs(workflow: Workflow, run: Run, wildcards: Wildcards) -> list[Path]:
    """A finished cell's inputs are gone, which Snakemake would take as a reason to run it again.

    So would a reworded rule. The settings that say so exist only once the DAG is being built.
    """
    workflow.dag_settings.rerun_triggers = {RerunTrigger.MTIME, RerunTrigger.PARAMS}
    return run.study(wildcards.study).awaited_by(wildcards.cell)


def local_cores(workflow: Workflow) -> int:
    """All of a local run's. A cluster's job, or the node that submits it, is asked for one."""
    return int(workflow.cores) if workflow.local_exec else 1


def explain_stale_lock(workflow: Workflow) -> None:
    locked = workflow.is_main_process and any(Path(".snakemake/locks").glob("*"))
    if locked and "--unlock" not in sys.argv:
        print(
            "Another run holds this folder, or one was killed. If none is active, run: "
            "snakemake --unlock",
            file=sys.stderr,
        )


def start(workflow: Workflow, run: Run) -> None:
    """Before any job, since Snakemake deletes a store that it is about to make again."""
    try:
        for study in run.studies.values() if run.opened else ():
            take_over(study)
        if workflow.local_exec:
            lifeline.hold()
            _start_locally(workflow, run)
    except InputError as error:
        raise WorkflowError(str(error)) from None  # Snakemake then unlocks the folder


def _start_locally(workflow: Workflow, run: Run) -> None:
    """Share out this machine's GPUs, and load what the jobs that have to run will import."""
    jobs = [job for job in workflow.dag.needrun_jobs() if job.name in ("prepare", "cell", "costs")]
    commands = (
        run.declared(j.wildcards) for j in workflow.dag.needrun_jobs() if j.name == "outside"
    )
    count = max((asked.gpus for asked in commands if asked), default=0)
    if jobs and run.device == "cuda":
        count = max(count, gpus.count())
    if count and "gpu" not in workflow.global_resources:
        workflow.register_resource("gpu", count)
    if jobs:
        warm.start(run.device, any(run.loads_model(job.name, job.wildcards) for job in jobs))


def was_interrupted(workflow: Workflow) -> bool:
    """Only a stopped run leaves jobs among those that are running."""
    return lifeline.interrupted.is_set() or bool(workflow.scheduler.running)


def ran_out_locally(workflow: Workflow) -> bool:
    """Whether a failed run tried every job that it could."""
    return workflow.local_exec and not workflow.scheduler.open_jobs
