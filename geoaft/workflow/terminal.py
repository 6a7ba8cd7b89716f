"""What the commands print. Users' names are shown as text, never read as markup."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

console = Console(
    markup=False,
    highlight=False,
    emoji=False,
    soft_wrap=True,
    width=None if sys.stdout.isatty() else 240,
)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that ends in a space marks a column of numbers."""
    columns = [
        Column(text.strip(), justify="right" if text.endswith(" ") else "left", overflow="fold")
        for text in headers
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        grid.add_row(*map(str, row))
    console.print(grid, soft_wrap=False)
