"""metrics.parquet: the one place where a measured number lives."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from geoaft.errors import under
from geoaft.measures import Observed
from geoaft.metrics.jackknife import PREDICTION, TARGET, UNIT, Truth
from geoaft.options import Options
from geoaft.store.parquet import FORMAT, read_table, to_frame, write_table
from geoaft.store.record import DIVERGED, Environment, Measurement

SCHEMA = pa.schema(
    {
        "regime": pa.string(),
        "method": pa.string(),
        "phase": pa.string(),
        "trial": pa.int64(),
        "seed": pa.int64(),
        "split": pa.string(),
        "metric": pa.string(),
        "example": pa.int64(),
        "value": pa.float64(),
    }
)
_OWNER = "base"  # of the rows that describe a regime's data
_KEY = ["regime", "method", "phase", "metric"]


class Provenance(Options):
    format: int = FORMAT
    study: str
    protocol_hash: str
    lock_seal: str
    code_version: str
    code_digest: str
    """Of the code that trained the study's cells."""
    git_commit: str | None = None
    """Of the study folder when the store was made, if that is a git repository."""
    environments: tuple[Environment, ...]
    """Every combination of packages and hardware that ran a job."""
    computations: tuple[str, ...] = ()
    """The random name of each training job. A copy has the same; a new run, others."""
    observed: dict[str, Observed] = Field(default_factory=dict, exclude_if=lambda found: not found)
    """Of each regime whose scores came from a user's command or files."""
    rows_sha256: str = ""


class Selection(NamedTuple):
    """The columns beyond the key, as arrays. A null number is −1, and a null value NaN."""

    trial: NDArray[np.int64]
    seed: NDArray[np.int64]
    example: NDArray[np.int64]
    on_validation: NDArray[np.bool_]
    value: NDArray[np.float64]


@dataclass(frozen=True)
class Store:
    rows: pd.DataFrame
    provenance: Provenance

    def select(self, regime: str, method: str, phase: str, metric: str) -> Selection:
        rows = self._groups.get((regime, method, phase, metric), [])
        return Selection._make(column[rows] for column in self._whole)

    def final(
        self,
        regime: str,
        method: str,
        metric: str,
        seeds: Sequence[int],
        examples: int | None = None,
    ) -> NDArray[np.float64] | None:
        """(seeds,) or (seeds, examples), or None unless each value is there exactly once."""
        if (key := (regime, method, metric, tuple(seeds), examples)) not in self._finals:
            self._finals[key] = self._gather(*key)
        return self._finals[key]

    def _gather(
        self, regime: str, method: str, metric: str, seeds: Sequence[int], examples: int | None
    ) -> NDArray[np.float64] | None:
        _, seed, example, _, values = self.select(regime, method, "final", metric)
        wanted = np.flatnonzero(np.isin(seed, seeds))
        order = wanted[np.lexsort((example[wanted], seed[wanted]))]
        each = np.arange(examples) if examples else np.array([-1])
        values = values[order]
        if not (
            np.array_equal(seed[order], np.repeat(sorted(seeds), len(each)))
            and np.array_equal(example[order], np.tile(each, len(seeds)))
            and np.isfinite(values).all()
        ):
            return None
        values.flags.writeable = False  # every later caller gets the same array
        return values.reshape(len(seeds), -1) if examples else values

    @cached_property
    def scored_cells(self) -> list[tuple[str, str]]:
        """The regime and method of each cell that has final fits."""
        return sorted({key[:2] for key in self._groups if key[2] == "final"})

    @cached_property
    def scores_sha256(self) -> str:
        """Of the test scores alone, which a new probe of the costs does not change."""
        return rows_sha256(self.rows[self.rows["split"] == "test"])

    def cost(
        self, regime: str, method: str, metric: str, pick: Callable[..., float] = max
    ) -> float | None:
        """Where seeds chose different trials, `pick` takes one of their costs."""
        rows = self.select(regime, method, "cost", metric)
        is_whole = 0 < len(rows.trial) == len(set(rows.trial))
        return float(pick(rows.value)) if is_whole else None

    def chosen_trials(self, regime: str, method: str) -> dict[int, int]:
        """The trial behind each final seed."""
        rows = self.select(regime, method, "final", DIVERGED)
        return dict(zip(rows.seed.tolist(), rows.trial.tolist(), strict=True))

    def truth(self, regime: str, rows: int) -> Truth | None:
        """What the regime's predictions on test are judged against, if it is all there."""
        targets, units = (self.select(regime, _OWNER, "data", name) for name in (TARGET, UNIT))
        for each in (targets, units):
            if not (
                np.array_equal(each.example, np.arange(rows)) and np.isfinite(each.value).all()
            ):
                return None
        return Truth(targets.value, units.value)

    def pseudo_values(
        self, regime: str, method: str, aggregation: str, seeds: Sequence[int], rows: int
    ) -> NDArray[np.float64] | None:
        """(seeds, groups), for a metric that is not a mean."""
        if (key := (regime, method, tuple(seeds), aggregation)) not in self._finals:
            truth, predictions = (
                self.truth(regime, rows),
                self.final(regime, method, PREDICTION, seeds, rows),
            )
            self._finals[key] = None
            if truth and predictions is not None:
                self._finals[key] = np.array(
                    [truth.pseudo_values(aggregation, each) for each in predictions]
                )
        return self._finals[key]

    @cached_property
    def _groups(self) -> dict[Any, Any]:
        return self.rows.groupby(_KEY, sort=False).indices

    @cached_property
    def _whole(self) -> Selection:
        """A report selects thousands of times, which pandas would make its main cost."""
        rows = self.rows
        trial, seed, example = (
            rows[name].to_numpy(np.int64, na_value=-1) for name in Selection._fields[:3]
        )
        on_validation = (rows["split"] == "validation").to_numpy(bool)
        return Selection(trial, seed, example, on_validation, rows["value"].to_numpy(np.float64))

    @cached_property
    def _finals(self) -> dict[Any, NDArray[np.float64] | None]:
        return {}


def tabulate(measurements: Iterable[Measurement]) -> pd.DataFrame:
    """The long form, with a row for each example of a per-example metric."""
    items = list(measurements)
    values = [np.atleast_1d(item.value) for item in items]
    lengths = np.array([len(value) for value in values], dtype=np.int64)
    labels = {name: [getattr(item, name) for item in items] for name in Measurement._fields[:-1]}
    whole = np.repeat([not isinstance(item.value, list) for item in items], lengths).astype(bool)
    positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    owners = np.repeat(np.arange(len(items)), lengths)
    columns = {k: pa.array(v, SCHEMA.field(k).type).take(owners) for k, v in labels.items()}
    columns |= {"example": pa.array(positions, mask=whole), "value": np.concatenate([[], *values])}
    return to_frame(pa.table(columns, schema=SCHEMA))


def rows_sha256(rows: pd.DataFrame) -> str:
    """A digest of the values in their order, whatever Parquet encoding carries them."""
    digest = hashlib.sha256(rows["value"].to_numpy("<f8").tobytes())
    for name in SCHEMA.names[:-1]:
        codes, labels = pd.factorize(rows[name])
        digest.update(json.dumps(labels.tolist()).encode() + codes.astype("<i8").tobytes())
    return digest.hexdigest()


def write_store(path: Path, rows: pd.DataFrame, provenance: Provenance) -> None:
    header = provenance.model_dump(mode="json") | {"rows_sha256": rows_sha256(rows)}
    write_table(path, pa.Table.from_pandas(rows, SCHEMA, preserve_index=False), header)


def read_store(path: Path) -> Store:
    rows, header = read_table(path, SCHEMA.names)
    with under(file=path):
        return Store(rows, Provenance.parse(header))
