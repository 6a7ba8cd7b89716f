"""A worker's scratch memory: rows of ROOM floats, with a column for each token of a block.

Every stride is then a constant of the compiled loops.
"""

BLOCK = 256
"""Tokens."""
ROOM = BLOCK + 16  # a turn may pass the last token, and the odd cache line spreads rows over sets
TILE = 48
"""The most queries that meet a block of keys at once."""

PEAK, SUM, MEAN, RANDOM_KEY, START, STOP, HAS_GAPS, POINTS = range(8)
"""The rows of a block of queries. From POINTS on come points, features, and their gradients."""
NUMBER = 0
"""The row of a block of keys that numbers them. Keys also have the rows from POINTS on."""
TILE_START, TILE_STOP, OLD_PEAK, RATE, SCORES = range(5)
"""The rows of a tile. The first three have a column for each of its queries."""
GRADIENTS = SCORES + TILE
TILE_ROWS = GRADIENTS + TILE
