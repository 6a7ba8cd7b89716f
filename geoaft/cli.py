"""The `geoaft` command. Its imports are lazy, so that `--help` is quick."""

import gc
import io
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import Annotated, Literal

import typer

from geoaft.errors import InputError
from geoaft.models.integrations.torchao import hide_import_messages
from geoaft.run_context import Device
lazy from geoaft.protocol import lock
lazy from geoaft.protocol.feasibility import budget_warnings
lazy from geoaft.protocol.freezing import plan_of
lazy from geoaft.protocol.json_schema import json_schema
lazy from geoaft.protocol.plan import Plan
lazy from geoaft.workflow import exporting, gpus, registering, terminal
lazy from geoaft.workflow.auditing import Replay, audit_all
lazy from geoaft.workflow.installed import STARTER, make_study_folder
lazy from geoaft.workflow.migrating import migrate_all
lazy from geoaft.workflow.previews import show_check, show_pilot

app = typer.Typer(
    help="Preregister a comparison of adaptation methods, and audit its results. "
    "`snakemake --cores N` runs it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
File = Annotated[Path, typer.Argument(help="A preregistration, in YAML.")]
Folders = Annotated[
    list[Path] | None, typer.Argument(help="Result folders. By default, all under results/.")
]


def _available(device: Device) -> Device:
    if device == "cuda":
        gpus.count()
    return device


Where = Annotated[Device, typer.Option(help="Where to train.", callback=_available)]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="The study folder to make.")],
    template: Annotated[
        Literal["synthetic", "text", "external", "imported"],
        typer.Option(help="Generated data, a table of texts, your own script, or your results."),
    ] = "synthetic",
) -> None:
    """Make a study folder, with a small starter study."""
    make_study_folder(folder, template)
    enter = f"cd {quote(str(folder.absolute()))}"
    steps = (enter, f"geoaft freeze {STARTER}", "snakemake --cores all")
    print(f"Made {folder / STARTER}. To run it as it is:", *steps, sep="\n  ")


@app.command()
def check(file: File, device: Where = "cpu") -> None:
    """Validate a preregistration, and print its cells, budgets and a time estimate."""
    plan = plan_of(file)
    show_check(file, plan, device)
    _warn(file, plan)


@app.command()
def pilot(
    file: File,
    cores: Annotated[int, typer.Option(min=1, help="Cores to use.")] = os.cpu_count() or 1,
    device: Where = "cpu",
) -> None:
    """Run the search on validation data only, and print each gate's power."""
    plan = plan_of(file)
    show_pilot(file, plan, cores, device)
    _warn(file, plan)


@app.command()
def freeze(file: File) -> None:
    """Write the lock that lets a preregistration run."""
    frozen = registering.freeze(file).current
    _warn(file, frozen)
    print(f"{file} is frozen as {frozen.protocol_hash}")
    print(f"Commit and push {lock.lock_path(file)} before you run the study.")


@app.command()
def amend(file: File, reason: Annotated[str, typer.Option(help="Why the study changes.")]) -> None:
    """Append the file's changes, and the reason for them, to its lock."""
    lock = registering.amend(file, reason)
    _warn(file, lock.current)
    print(f"Amendment {lock.amendments} of {file}:", *lock.current.changes, sep="\n  ")
    print(f"The protocol is now {lock.current.protocol_hash}")
    if any(revision.seen for revision in lock.revisions):
        print(
            "This study already has test scores, so its verdicts stay, and what the amendment "
            "gives is exploratory. To confirm that, register a new study."
        )


@app.command()
def audit(
    folders: Folders = None,
    replay: Annotated[
        int, typer.Option(min=0, metavar="N", help="Retrain N sampled final fits of each study.")
    ] = 0,
    device: Where = "cpu",
    run_plugins: Annotated[
        bool,
        typer.Option(
            "--run-plugins", help="Let a replay execute the study's plug-ins and commands."
        ),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check results against their lock. Exits 0 if they are sound, even with failed gates."""
    gc.freeze()  # each of statsmodels' corrections would scan every loaded library for garbage
    findings = audit_all(folders or [], Replay(replay, device, run_plugins))
    sound = not any(finding.problems for finding in findings)
    if as_json:
        print(json.dumps({"sound": sound, "checks": [asdict(each) for each in findings]}, indent=1))
    else:
        rows = [
            (
                f.subject,
                f.check,
                "FAILED" if f.problems else "unclear" if f.doubts else "ok",
                "\n".join(f.problems or filter(None, (f.detail, *f.doubts))),
            )
            for f in findings
        ]
        terminal.table(["Subject", "Check", "Result", "Detail"], rows)
        doubted = any(finding.doubts for finding in findings)
        print("Sound." + " See what is marked unclear." * doubted if sound else "Not sound.")
    raise typer.Exit(0 if sound else 1)


@app.command()
def export(
    study: str,
    regime: str,
    method: str,
    folder: Annotated[Path, typer.Argument(help="The folder to make.")],
    seed: Annotated[int | None, typer.Option(help="A final seed. By default, the first.")] = None,
    device: Where = "cpu",
) -> None:
    """Write one final fit's adapter and head, to load outside the study."""
    about = exporting.export(study, regime, method, folder, seed, device)
    print(
        f"Wrote {folder}, from seed {about['seed']}. Its test {about['metric']} is "
        f"{about['test_score']:.6g}, and the store has {about['stored_test_score']:.6g}."
    )


@app.command()
def migrate(folders: Folders = None) -> None:
    """Rewrite an earlier release's verdicts under today's tests. It trains nothing."""
    for folder, changed in migrate_all(folders or []):
        print(f"Migrated {folder}: {changed} stored verdicts differ from today's, and are kept")


@app.command()
def schema() -> None:
    """Print the preregistration format as a JSON Schema."""
    print(json.dumps(json_schema(), indent=1))


def _warn(file: Path, plan: Plan) -> None:
    for warning in budget_warnings(plan):
        print(f"Warning: {file}: {warning}", file=sys.stderr)


def main() -> None:
    gc.set_threshold(100_000)  # by default, libraries are scanned over and over as they load
    hide_import_messages()
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a symbol, as on Windows
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="geoaft")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
