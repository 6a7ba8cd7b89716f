"""How much of a user's data is taken. All of it is held in memory."""

from geoaft.errors import InputError

TEXT_BYTES = 100_000_000
"""Of a table or of plain text."""
ARRAY_BYTES = 1_000_000_000
"""Of embeddings or images, both on disk and unpacked."""
RESULT_BYTES, RESULT_ROWS = 500_000_000, 20_000_000
"""Of a table of scores, which has a row for each method, seed and example."""
EXAMPLES = 1_000_000
NUMBERS = 10_000_000
"""Rows × features of a table."""
PAIRS = 100_000_000
"""Queries × documents."""
NAMES = 10_000
"""Of a taxonomy."""
SIDE = 224
"""An image is reduced to at most this many pixels each way."""


def refuse_over(limit: int, amount: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"{amount:,} {what} are over the limit of {limit:,}; use a part of it")
