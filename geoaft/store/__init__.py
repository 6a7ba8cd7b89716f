"""The Parquet files: their schema, writing and reading."""
