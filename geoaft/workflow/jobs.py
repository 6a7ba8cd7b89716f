"""The jobs that Snakemake's rules call: `python -m geoaft.workflow.jobs JOB [ARGUMENT ...]`.

A study has many short jobs, so each imports only what it needs.
"""

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from geoaft.errors import InputError
from geoaft.store import layout
from geoaft.workflow.studies import open_study


def cell(name: str, output: str) -> None:
    from geoaft.store.record import write_record
    from geoaft.training.cell import Trainer

    study = open_study(name)
    trainer = Trainer(study.cell_behind(Path(output)), partial(print, flush=True))
    _imports_done()
    write_record(Path(output), trainer.run())


def costs(name: str, output: str) -> None:
    from geoaft.store.record import read_record, write_record
    from geoaft.training.cell import Trainer
    from geoaft.training.probe import probe

    study, found = open_study(name), []
    _imports_done()
    for pair, path in study.cell_records.items():
        trial = next(item.trial for item in read_record(path).measurements if item.phase == "cost")
        found += probe(Trainer(study.lock.current.cell(*pair)), trial)
    write_record(Path(output), found)


def store(name: str) -> None:
    from geoaft.workflow.collecting import collect

    _imports_done()
    collect(open_study(name))


def gates(name: str) -> None:
    from geoaft.gates.results import write_verdicts

    _imports_done()
    write_verdicts(layout.RESULTS / name)


def report() -> None:
    from geoaft.report.page import write_report

    _imports_done()
    sources = write_report(Path())
    for problem in sources.unreadable:
        print(f"Left out: {problem}")
    for study in sources.studies:
        print(
            f"{study.name} ({'published' if study.published else 'this run'}): gates {study.tally()}"
        )
        if study.reproduction:
            print(f"  {study.reproduction}", *study.reproduction.disagreements, sep="\n  ")
    print(f"Report: {layout.REPORT}")


def salvage(*names: str) -> None:
    """After a failed job: store and report what the other jobs made."""
    for name in names:
        study = open_study(name)
        if missing := [path for path in study.records() if not path.exists()]:
            store(name)
            gates(name)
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


JOBS: list[Callable[..., None]] = [cell, costs, store, gates, report, salvage, publish]


def main(job: str, *arguments: str) -> int:
    gc.disable()
    try:
        {function.__name__: function for function in JOBS}[job](*arguments)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # results are on disk, and unloading torch would take another 0.3 s
