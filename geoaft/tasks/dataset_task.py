"""The options of every task on finite data, and the two objects that it builds from them."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, ClassVar, Generic, Self

from pydantic import Field
from torch import Tensor

from geoaft import registry
from geoaft.data import source
from geoaft.data.kinds import SplitName
from geoaft.data.splits import Division, Splits
from geoaft.measures import DataFacts, Design
from geoaft.models.quantising import Precision
from geoaft.tasks.encoder import Encoder
from geoaft.tasks.split_data import D, SplitData
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import Task


class DatasetTask(Task, Generic[D]):  # noqa: UP046
    design: ClassVar[Design] = "crossed"
    takes: ClassVar[type[D]]
    predicts_tokens: ClassVar[bool] = False

    data: source.Data
    splits: Splits = Splits()
    model: str | None = None
    """A folder, or `name` or `name@revision` on the Hugging Face Hub."""
    precision: Precision = "fp32"
    """Of what is frozen: the model's weights if its layers are adapted, or else the features."""
    max_tokens: Annotated[int, Field(ge=4)] = 128

    @cached_property
    def split_data(self) -> SplitData[D]:
        return SplitData(self.data, self.takes, self.splits, self._context)

    @cached_property
    def encoder(self) -> Encoder:
        """Where its layers are not adapted, the features are rounded, and not the model."""
        precision = self.precision if "a model's layers" in self.offers else "fp32"
        options = self.model_dump(include={"model", "max_tokens", "image_size", "cache", "qk_dim"})
        return Encoder(self.split_data, precision, self.predicts_tokens, **options)

    @property
    def dataset(self) -> D:
        return self.split_data.dataset

    @property
    def division(self) -> Division:
        return self.split_data.division

    @abstractmethod
    def check_data(self) -> None:
        """Refuse data or a model that these options do not suit."""

    def components(self) -> list[registry.Component]:
        return source.components(self.data)

    def facts(self) -> DataFacts:
        self.check_data()
        model = {} if self.model is None else {self.model: self.encoder.checkpoint.identity}
        return self.split_data.facts(model)

    def units(self, split: SplitName) -> Tensor | None:
        return self.split_data.units(split)

    def batches_per_epoch(self) -> float:
        return len(self.division.train) / int(getattr(self, "batch_size", 1))

    def clear_of_pilots(self) -> Self:
        """This task, with the same split unless that would test an example that a pilot scored."""
        if not self.split_data.tests_piloted_rows():
            return self
        listed = " ".join(map(str, self.split_data.piloted_rows))
        return self.changed(splits=self.splits.model_copy(update={"piloted": listed}))

    def prepare(self) -> None:
        self.test_split(self.problem([Stream("", 0)]))

    def timing_proxy(self) -> Self:
        few = self.few_examples
        caps = {key: getattr(self.splits, key) for key in ("max_train", "max_validation")}
        splits = self.splits.model_copy(update={k: min(v or few, few) for k, v in caps.items()})
        return self.changed(splits=splits) if self.model else self

    @property
    def few_examples(self) -> int:
        """Enough for a split of the timing proxy."""
        classes = len(getattr(self.dataset, "classes", ()))
        return max(64, 4 * classes, getattr(self, "latent_dim", None) or 0)
