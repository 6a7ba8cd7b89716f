"""What one job hands over to be stored. It is plain JSON, so that a job need not load Arrow."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, Self
from uuid import uuid4

from pydantic import BaseModel

from geoaft import files
from geoaft.measures import Observed

DIVERGED, STEPS = "diverged", "steps"
"""Recorded for every fit."""
COUNTED_COSTS = ("trainable_parameters", "stored_bytes")
PROBED_COSTS = ("wall_seconds", "throughput", "peak_memory_bytes")
COMMAND_COSTS = ("wall_seconds", "peak_memory_bytes")
"""What can be measured of a user's command from outside it."""


class Measurement(NamedTuple):
    """One number, or one number for each example of the split."""

    regime: str
    method: str
    phase: Literal["search", "final", "cost", "data"]
    trial: int
    seed: int | None
    split: Literal["validation", "test"] | None
    metric: str
    value: float | list[float]


class CurvePoint(NamedTuple):
    regime: str
    method: str
    trial: int
    seed: int
    step: int
    split: Literal["train", "validation"]
    metric: str
    value: float


class Environment(BaseModel, frozen=True):
    packages: dict[str, str]
    hardware: dict[str, str]


class Record(BaseModel, frozen=True):
    environment: Environment
    computation: str
    """Random, so that a second computation can be told from a copy."""
    measurements: list[Measurement]
    curves: list[CurvePoint]
    trial: int
    """The search's choice, for the cell's other jobs. With one choice for each seed, the first."""
    examples: tuple[str, ...] | None = None
    """From a user's command: the names of its test examples, to compare with other jobs'."""
    observed: Observed | None = None
    """From an import."""

    @classmethod
    def of(cls, environment: Environment, measurements: list[Measurement], **more: Any) -> Self:
        trial = next((item.trial for item in measurements if item.phase == "cost"), 0)
        return cls(
            environment=environment,
            computation=uuid4().hex,
            measurements=measurements,
            **{"curves": [], "trial": trial} | more,
        )


def write_record(path: Path, record: Record) -> None:
    files.write(path, record.model_dump_json().encode())


def read_record(path: Path) -> Record:
    return Record.model_validate_json(path.read_bytes())
