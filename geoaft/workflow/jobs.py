"""The jobs that Snakemake's rules call: `python -m geoaft.workflow.jobs JOB [ARGUMENT ...]`.

A study has many short jobs, so each imports only what it needs.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from geoaft.errors import InputError
from geoaft.models.integrations.torchao import hide_import_messages
from geoaft.run_context import Device
from geoaft.store import layout
from geoaft.workflow.studies import open_study


def prepare(device: Device, name: str, output: str, cores: str) -> None:
    from geoaft.workflow.built_in_jobs import prepare_regime

    _imports_done()
    prepare_regime(open_study(name), Path(output), device, int(cores))


def cell(device: Device, name: str, output: str) -> None:
    import geoaft.runners.built_in  # noqa: F401
    from geoaft.workflow.running import train_job

    _imports_done()
    train_job(open_study(name, device), Path(output), device)


def outside(name: str, output: str, log: str) -> None:
    """A user's command, or an import. Whatever goes wrong, the log is named."""
    from geoaft.workflow import lifeline
    from geoaft.workflow.running import train_job

    lifeline.follow()
    _imports_done()
    try:
        train_job(open_study(name), Path(output))
    except InputError as error:
        error.problem += f" (the log is {log})"
        raise


def costs(device: Device, name: str, output: str) -> None:
    from geoaft.workflow.built_in_jobs import probe_cells

    _imports_done()
    probe_cells(open_study(name, device), Path(output), device)


def store(name: str) -> None:
    from geoaft.workflow.collecting import collect

    _imports_done()
    if refusals := collect(open_study(name)):
        raise InputError("\n".join(refusals))


def gates(name: str) -> None:
    from geoaft.gates.results import write_verdicts

    _imports_done()
    write_verdicts(layout.RESULTS / name)


def report(cores: str = "1") -> None:
    from geoaft.report.page import write_report

    _imports_done()
    sources = write_report(Path(), int(cores))
    for problem in sources.unreadable:
        print(f"Left out: {problem}")
    for study in sources.studies:
        print(f"{study.name} ({study.source}): gates {study.tally()}")
        for line in study.identical():
            print(f"  Warning: {line}")
        if study.reproduction:
            print(f"  {study.reproduction}", *study.reproduction.disagreements, sep="\n  ")
    print(f"Report: {layout.REPORT}")


def salvage_costs(device: Device, *names: str) -> None:
    """After a failed cell: probe the others. It is a job apart, since it may crash too."""
    for name in names:
        study = open_study(name, device)
        finished = study.finished()
        record = study.costs_of(finished)
        if finished and record != study.cost_record and not record.exists():
            print(f"{name}: measuring the costs of {len(finished)} finished cells", flush=True)
            costs(device, name, str(record))


def salvage(*names: str) -> None:
    """After a failed job: store and report what the other jobs made."""
    from geoaft.workflow.collecting import collect

    for name in names:
        study = open_study(name)
        missing = [path for path in study.records() if not path.exists()]
        if missing or not (study.folder / layout.METRICS).exists():
            for refusal in collect(study):
                print(f"{name}: left out, as {refusal}")
            gates(name)
        if missing:
            print(f"{name}: {len(missing)} jobs have no result; see {study.folder / 'logs'}")
    report()


def publish(*names: str) -> None:
    from geoaft.workflow.publishing import publish

    _imports_done()
    for folder in publish(names):
        print(f"Published {folder}")
    report()


def _imports_done() -> None:
    """Scanning modules for garbage, as they load and afterwards, costs a third of a short job."""
    gc.freeze()
    gc.enable()


JOBS: list[Callable[..., None]] = [
    prepare,
    cell,
    outside,
    costs,
    store,
    gates,
    report,
    salvage_costs,
    salvage,
    publish,
]


def main(job: str, *arguments: str) -> int:
    gc.disable()
    hide_import_messages()
    try:
        {function.__name__: function for function in JOBS}[job](*arguments)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    finally:
        sys.stdout.flush()
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a job with no traceback
    os._exit(main(*sys.argv[1:]))  # results are on disk, and unloading libraries takes time
