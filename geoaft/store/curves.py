"""curves.parquet: each fit's training loss and validation scores, by step. It never holds test."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from geoaft.store.parquet import write_table
from geoaft.store.record import CurvePoint

_TEXT, _WHOLE = pa.string(), pa.int64()
_TYPES = (_TEXT, _TEXT, _WHOLE, _WHOLE, _WHOLE, _TEXT, _TEXT, pa.float64())
SCHEMA = pa.schema(zip(CurvePoint._fields, _TYPES, strict=True))


def write_curves(path: Path, points: Sequence[CurvePoint], header: dict[str, str]) -> None:
    columns = list(zip(*points, strict=True)) or [()] * len(SCHEMA)
    write_table(path, pa.table([list(column) for column in columns], schema=SCHEMA), header)
