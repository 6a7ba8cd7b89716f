"""What is measured, and how seeds relate to test data. Tasks declare it; locks record it."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import Literal

from pydantic import Field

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
    aggregation: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """For a metric that is not a mean: its function in `geoaft.metrics.aggregations`."""

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def best(self, scores: Mapping[int, Sequence[float]]) -> int:
        """The trial with the best mean over its seeds. A tie goes to the first."""
        return max(sorted(scores), key=lambda t: self.sign * fsum(scores[t]) / len(scores[t]))


class DataFacts(Options):
    """What a regime's data was when it was frozen."""

    hashes: dict[str, str] = Field(default_factory=dict)
    """Of each data set and local model, and the commit of each Hub model."""
    test_examples: int | None = None
    """The size of the shared test set, in a crossed design."""
    test_rows: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """Its rows, if some are related and so count as one example."""
    test_digest: str | None = None
    """Equal for two regimes if they are tested on the same examples, in the same order."""
    overlaps: int = 0
    """How many examples were copies of one in a later split."""
    columns: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)
    """The columns of a user's table that are its features."""
    piloted: int = Field(default=0, exclude_if=lambda count: not count)
    """How many examples a pilot had scored. None of them is in test."""


class Observed(Options):
    """What only its scores can tell of a regime that GeoAFT does not train."""

    seeds: tuple[int, ...]
    test_examples: int | None
    """None where a fit has only one score."""
    test_digest: str | None
    fractions: tuple[str, ...]
    """The metrics whose scores are fractions."""
    hashes: dict[str, str] = Field(default_factory=dict)
    """Of the files that were imported."""
