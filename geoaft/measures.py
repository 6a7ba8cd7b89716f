"""What is measured, and how seeds relate to test data. Tasks declare it; locks record it."""

from typing import Literal

from geoaft.options import Options

Design = Literal["redrawn", "crossed"]
"""`redrawn`: each seed draws its own data. `crossed`: all seeds share one test set."""


class Metric(Options):
    """A measure of quality, which gates may test."""

    higher_is_better: bool
    per_example: bool = False
    """Whether the metric is the mean of a score for each test example."""
    fraction: bool = False
    """Whether it is stored as a fraction and shown in points."""

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1


class DataFacts(Options):
    """What a regime's data was when it was frozen."""

    hashes: dict[str, str] = {}  # noqa: RUF012
    test_examples: int | None = None
    """The size of the shared test set, in a crossed design."""
