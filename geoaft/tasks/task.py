"""What a task provides. The trainer knows nothing else about one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from geoaft.measures import DataFacts, Design, Metric
from geoaft.methods.method import Method
from geoaft.options import Options
from geoaft.tasks.streams import Stream


class Problem(ABC):
    """The training and validation data of a batch of fits, one stream each. It holds no test data.

    Models take the fits as the first axis of every parameter, and results have it first too.
    """

    examples_per_step: int
    validation: Any
    """A split, in whatever shape `evaluate` takes."""

    @abstractmethod
    def model(self, method: Method, fit: int) -> nn.Module:
        """One fit's model, calibrated on training inputs."""

    @abstractmethod
    def batches(self) -> Iterator[Any]:
        """Endless training batches."""

    @abstractmethod
    def loss(self, model: Any, batch: Any) -> Tensor:
        """The sum of the fits' losses, so that each fit gets the gradient that it would alone."""

    @abstractmethod
    def settle(self, model: Any) -> None:
        """Let a trained model take its final form, on training inputs."""

    @abstractmethod
    def evaluate(self, model: Any, split: Any) -> dict[str, Tensor]:
        """Each metric as (fits,), or as (fits, examples) if it is per example."""

    @abstractmethod
    def describe(self, model: Any) -> dict[str, Tensor]:
        """What each fit learned, as (fits,). These are reported, and never tested by a gate."""


class Task(Options):
    """A task's fields are its options in a regime."""

    design: ClassVar[Design]
    metrics: ClassVar[Mapping[str, Metric]]
    main_metric: ClassVar[str]
    """The metric that selects a trial and colours the regime map."""
    fits_at_once: ClassVar[int] = 32

    steps: Annotated[int, Field(ge=1, le=10_000_000)] = 1000

    @abstractmethod
    def problem(self, streams: Sequence[Stream]) -> Problem: ...

    @abstractmethod
    def test_split(self, problem: Any) -> Any:
        """The sealed split for a problem's fits. Only final fits ask for it, after training."""

    @abstractmethod
    def blank_model(self, method: Method) -> nn.Module:
        """One fit's model without data, for counting."""

    def trainable_parameters(self, method: Method) -> int:
        return sum(parameter.numel() for parameter in self.blank_model(method).parameters())

    def facts(self) -> DataFacts:
        """Read the data, refuse it if these options do not suit it, and identify it."""
        return DataFacts()
