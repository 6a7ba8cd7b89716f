"""What one job hands over to be stored. It is plain JSON, so that a job need not load Arrow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import uuid4

from pydantic import BaseModel

from geoaft import files

DIVERGED, STEPS = "diverged", "steps"
"""Recorded for every fit."""
COUNTED_COSTS = ("trainable_parameters", "stored_bytes")
PROBED_COSTS = ("wall_seconds", "throughput", "peak_memory_bytes")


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


def write_record(
    path: Path,
    environment: Environment,
    measurements: list[Measurement],
    curves: Sequence[CurvePoint] = (),
) -> None:
    record = Record(
        environment=environment,
        computation=uuid4().hex,
        measurements=measurements,
        curves=list(curves),
        trial=next((item.trial for item in measurements if item.phase == "cost"), 0),
    )
    files.write(path, record.model_dump_json().encode())


def read_record(path: Path) -> Record:
    return Record.model_validate_json(path.read_bytes())
