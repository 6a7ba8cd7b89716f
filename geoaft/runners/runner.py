"""A runner is a module whose `run` writes a job's record. Only the built-in one loads torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from geoaft.protocol.cell import Job, Setting
from geoaft.protocol.plan import Plan
from geoaft.run_context import RunContext


@dataclass(frozen=True)
class Assignment:
    plan: Plan
    job: Job
    context: RunContext
    record: Path
    """Where the result goes. Its name is the job's identity."""
    trial: int | None = None
    """With `selection: once`, the choice that another job made."""
    say: Callable[[str], None] = lambda _: None


Runner = Callable[[Assignment], None]


def runner_for(setting: Setting) -> Runner:
    runner: Runner = resolve_name(f"geoaft.runners.{setting.runner or 'built_in'}:run")
    return runner
