"""`prototype`: classify frozen features by scoring them against class means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geoaft.data.duplicates import firsts
from geoaft.data.kinds import Labelled, Rows, SplitName
from geoaft.data.splits import NAMES, Division
from geoaft.errors import InputError
from geoaft.measures import DataFacts, Design, Metric
from geoaft.methods.fixed_score import ScoreName
from geoaft.methods.method import Size
from geoaft.tasks.frozen.class_means import NearestMean, RedrawnClasses
from geoaft.tasks.frozen.matching import FrozenFeatures
from geoaft.tasks.labels import metrics_of_classes
from geoaft.tasks.split_data import SplitData
from geoaft.tasks.streams import Stream

_BY_SEED = {
    "accuracy": Metric(higher_is_better=True, fraction=True),
    "log_loss": Metric(higher_is_better=False),
}


@dataclass(frozen=True)
class PrototypeData(SplitData[Labelled]):
    """With `shots`, each split has its own classes. Redrawn, they are left to each seed."""

    shots: int | None
    is_redrawn: bool

    def check_shots(self) -> None:
        if self.shots is not None:
            rows, same = self._by_example.train, self._by_example.same
            if self.is_redrawn and same is not None:  # its draws count copies once
                rows = rows[np.unique(firsts(same[rows]))]
            labels, classes = self.dataset.labels[rows], self.dataset.classes
            counts = np.bincount(labels, minlength=len(classes))
            if counts.min() <= self.shots:
                raise InputError(
                    f"class {classes[counts.argmin()]!r} has {counts.min()} training examples; "
                    "ask for fewer shots than that",
                    "shots",
                )

    @cached_property
    def division(self) -> Division:
        train, validation, test = (self._within(self._by_example[name], name) for name in NAMES)
        return replace(self._by_example, train=train, validation=validation, test=test)

    def support_rows(self, split: SplitName) -> Rows:
        """What a split's class means are taken from: training examples, of its own classes."""
        return self._within(self._by_example.train, split)

    @cached_property
    def _by_example(self) -> Division:
        return self.splits.divide(self.dataset)

    def _within(self, rows: Rows, split: SplitName) -> Rows:
        if self.shots is None or self.is_redrawn:
            return rows
        classes = self.splits.divide_classes(len(self.dataset.classes))[split]
        return rows[np.isin(self.dataset.labels[rows], classes)]


class Prototype(FrozenFeatures[Labelled]):
    takes = Labelled
    main_metric = "accuracy"

    shots: Size | None = None
    """Examples behind each mean, drawn by the seed. Each split then has its own classes."""
    redraw_classes: bool = False
    """Whether each seed draws those classes, in place of `splits.split_seed`."""

    @property
    def design(self) -> Design:  # type: ignore[override]
        return "redrawn" if self.redraw_classes else "crossed"

    @property
    def metrics(self) -> dict[str, Metric]:  # type: ignore[override]
        return _BY_SEED if self.redraw_classes else metrics_of_classes(len(self.dataset.classes))

    @property
    def fixed_scores(self) -> tuple[ScoreName, ...]:
        return (*super().fixed_scores, "lda")

    @property
    def shares_keys(self) -> bool:
        return self.shots is None

    @cached_property
    def split_data(self) -> PrototypeData:
        options = (self.shots, self.redraw_classes)
        return PrototypeData(self.data, self.takes, self.splits, self._context, *options)

    def check_data(self) -> None:
        if self.redraw_classes:
            self._check_redrawing()
        self.split_data.check_shots()
        super().check_data()

    def _check_redrawing(self) -> None:
        if self.shots is None:
            raise InputError("only `shots` divides the classes; give that too", "redraw_classes")
        count = len(self.dataset.classes)
        for name in NAMES:
            absent = count - len(np.unique(self.dataset.labels[self.division[name]]))
            if absent >= len(self.splits.divide_classes(count)[name]):
                problem = f"{absent} classes have no example in {name}, so a seed could draw none"
                raise InputError(f"{problem}; raise that share or add examples", "splits")

    def facts(self) -> DataFacts:
        unshared = {"test_examples": None, "test_rows": None} if self.redraw_classes else {}
        return super().facts().model_copy(update=unshared)

    def timing_proxy(self) -> Prototype:
        return super().timing_proxy().changed(shots=self.shots and 1)

    @property
    def key_count(self) -> int:
        return len(self.dataset.classes)

    def problem(self, streams: Sequence[Stream]) -> NearestMean:
        return (RedrawnClasses if self.redraw_classes else NearestMean)(self, streams)
