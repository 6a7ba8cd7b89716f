"""A table and a JSON header in one Parquet file, with a format version."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from geoaft import files
from geoaft.errors import InputError, under

FORMAT = 2
"""Its verdicts tell registered from exploratory, and its stores say which job gave each cell."""
_KEY = b"geoaft"


def write_table(path: Path, table: pa.Table, header: dict[str, Any]) -> None:
    table = table.replace_schema_metadata({_KEY: json.dumps({"format": FORMAT} | header)})
    with files.replacing(path) as file:
        pq.write_table(table, file, compression="zstd", compression_level=12)


def read_table(path: Path, columns: Sequence[str]) -> tuple[pd.DataFrame, dict[str, Any]]:
    with under(file=path):
        if not path.is_file():
            raise InputError("no such file; run `snakemake --cores N` to make it")
        try:
            with pq.ParquetFile(path) as file:
                table = file.read()
            header = json.loads((table.schema.metadata or {})[_KEY])
        except pa.ArrowException, OSError, KeyError, ValueError:
            raise InputError("damaged, or not written by GeoAFT") from None
        if (found := header.get("format")) not in (1, FORMAT):
            raise InputError(f"format {found!r} needs a later GeoAFT; upgrade it")
    require_columns(path, rows := to_frame(table), columns)
    return rows, header


def require_columns(path: Path, rows: pd.DataFrame, columns: Sequence[str]) -> None:
    if missing := [name for name in columns if name not in rows]:
        with under(file=path):
            raise InputError(f"the column {missing[0]!r} is missing")


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Integer columns stay integers where they hold nulls."""
    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
