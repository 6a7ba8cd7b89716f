"""A cell: one method in one regime, with everything that its training depends on."""

from typing import Any, Literal

from pydantic import Field

from geoaft.errors import InputError
from geoaft.measures import DataFacts, Metric
from geoaft.options import Options
from geoaft.protocol.schema import Plugin, Selection, unused
from geoaft.registry import Component


class Setting(Options):
    """A task with every option decided."""

    task: str
    options: dict[str, Any]
    stem: str
    """The regime's name before its sweep. It seeds the random streams."""
    data: DataFacts
    uses: tuple[Component, ...]
    runner: Literal["external", "imported"] | None = Field(default=None, exclude_if=unused)
    """What gives the scores, unless GeoAFT's own trainer does."""

    def chosen(self) -> dict[str, Any]:
        """The options, less the piloted rows, which follow from the data and the pilots."""
        if not isinstance(splits := self.options.get("splits"), dict):
            return self.options
        return self.options | {"splits": {k: v for k, v in splits.items() if k != "piloted"}}

    def changed_data(self, today: DataFacts) -> list[str]:
        """What is no longer as it was frozen. A lock with no digest vouches only for the rest."""
        then, now = self.data.hashes, today.hashes
        if self.runner == "imported":  # results may arrive after the study is frozen
            now = {name: digest for name, digest in now.items() if name in then}
        if names := [repr(name) for name in sorted(then | now) if then.get(name) != now.get(name)]:
            return names
        same = today.test_examples == self.data.test_examples and (
            self.data.test_digest is None
            or (today.test_digest, today.overlaps) == (self.data.test_digest, self.data.overlaps)
        )
        return [] if same else ["the split into training, validation and test"]

    def check_files(self, hashes: dict[str, str]) -> None:
        """Of a user's command or results."""
        self.check_data(self.data.model_copy(update={"hashes": hashes}))

    def check_data(self, today: DataFacts) -> None:
        if changed := self.changed_data(today):
            raise InputError(
                f"its {'files have' if self.runner else 'data has'} changed since it was frozen "
                f"({', '.join(changed)}); restore {'them' if self.runner else 'the data'}, "
                "or run `geoaft amend`",
                "regimes",
                self.stem,
            )


class Grid(Options):
    """A method's trials, each with every option decided."""

    kind: str
    role: str | None = Field(default=None, exclude_if=unused)
    """The kind that it stands for in a report, if that is another: PEFT's LoRA is a `lora`."""
    trials: tuple[dict[str, Any], ...]
    uses: tuple[Component, ...]

    @property
    def allows_copies(self) -> bool:
        return bool(self.trials[0].get("allow_copies"))


class Cell(Options):
    regime: str
    method: str
    setting: Setting
    grid: Grid
    search_seeds: tuple[int, ...]
    final_seeds: tuple[int, ...]
    selection: Selection
    is_searched: bool
    """A cell with nothing to train has nothing to choose."""
    metrics: dict[str, Metric]
    selects_by: str
    threads: int
    plugins: dict[str, Plugin] = Field(default_factory=dict, exclude_if=unused)
    """All of the study's, since one may build on another, if the cell uses an entry of any."""

    @property
    def pair(self) -> tuple[str, str]:
        return self.regime, self.method

    @property
    def searches_per_seed(self) -> bool:
        return self.selection == "per_seed" and self.is_searched


class Job(Options):
    """A fixed block of a cell's final seeds, which one process trains."""

    cell: Cell
    """With only the block as its final seeds, so that adding others leaves this job as it is."""
    searches: bool
    """With `selection: once`, whether it makes the choice that the cell's other jobs wait for."""
    methods: dict[str, Grid] = Field(default_factory=dict, exclude_if=unused)
    """In an import: all of the regime's, since one job reads them together."""

    @property
    def fits(self) -> int:
        cell, trials = self.cell, len(self.cell.grid.trials)
        finals = len(cell.final_seeds) * (trials if cell.selection == "per_seed" else 1)
        return finals + trials * len(cell.search_seeds) * self.searches
