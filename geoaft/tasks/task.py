"""What a task provides. The trainer knows nothing else about one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import ceil
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator
from torch import Tensor, nn

from geoaft.data.kinds import SplitName
from geoaft.errors import InputError
from geoaft.measures import DataFacts, Design, Metric
from geoaft.methods.method import Method, Part
from geoaft.methods.usage import check_used
from geoaft.options import Options
from geoaft.run_context import RunContext
from geoaft.tasks.recipe import BEFORE_RECIPES, Recipe
from geoaft.tasks.streams import Stream

FROZEN_BYTES = "frozen_bytes"
"""A description: the real size of the frozen weights or features, at their precision."""
Steps = Annotated[int, Field(ge=1, le=10_000_000)] | None


class Problem(ABC):
    """The training and validation data of a batch of fits, one stream each. It holds no test data.

    Results have the fits as their first axis. So does every parameter and buffer of a model,
    unless the task's `fits_at_once` is 1.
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
        """Each fit's loss, as (fits,). Their sum will do, but gives no training curves."""

    def training_loss(self, model: Any, batch: Any) -> Tensor:
        """The loss that a step descends: `loss`, with whatever dropout the model trains under.

        Where fits train one at a time, torch's global generator is seeded by the fit and the step.
        """
        return self.loss(model, batch)

    def own_rates(self, model: Any) -> dict[nn.Module, float]:
        """The parts of a model that train at a fixed rate, and not at the method's."""
        return {}

    def checkpoint(self, model: Any) -> dict[str, Tensor]:
        """The tensors that training changes. A checkpoint copies them, and writes into them."""
        return dict(model.state_dict())

    @abstractmethod
    def settle(self, model: Any) -> None:
        """Let a trained model take its final form, on training inputs."""

    @abstractmethod
    def evaluate(self, model: Any, split: Any) -> dict[str, Tensor]:
        """Each metric as (fits,), or as (fits, examples) if it is per example.

        In place of metrics with an `aggregation`: `prediction` and `target`, each (fits, examples).
        """

    @abstractmethod
    def describe(self, model: Any) -> dict[str, Tensor]:
        """What each fit learned, as (fits,). These are reported, and never tested by a gate."""


class Task(Options):
    """A task's fields are its options in a regime."""

    design: ClassVar[Design]
    metrics: ClassVar[Mapping[str, Metric]]
    main_metric: ClassVar[str]
    """The metric that selects a trial and colours the regime map."""
    base_rates: ClassVar[tuple[float, float]] = (0.003, 0.3)
    """The range of `base`'s default grid, for whatever the task itself trains."""
    offers: ClassVar[Collection[Part]] = ()
    fits_at_once: ClassVar[int] = 32
    can_export: ClassVar[bool] = False
    """Whether a run keeps each final fit's weights, for `geoaft export`."""
    default_epochs: ClassVar[int] = 4
    """For a regime with neither `steps` nor `training.epochs`."""

    steps: Steps = 1000
    """Of the optimiser. With `training.epochs`, freezing works it out."""
    training: Annotated[Recipe, BEFORE_RECIPES] = Recipe()
    budget: Annotated[float, Field(gt=0, le=64)] = 1.0
    """Multiplies each method's `dim`, `rank` and `lora_rank`, so that parameters can be swept."""

    _context: RunContext = PrivateAttr(default_factory=RunContext)

    @model_validator(mode="before")
    @classmethod
    def _steps_or_epochs(cls, values: Any, info: ValidationInfo) -> Any:
        recipe = values.get("training") if isinstance(values, Mapping) else None
        if not (isinstance(recipe, Mapping) and recipe.get("epochs") is not None):
            return values
        if values.get("steps") is not None and not (info.context or {}).get("from_lock"):
            raise InputError("`training.epochs` sets the length too; give one of the two", "steps")
        return {"steps": None} | dict(values)

    @property
    def total_steps(self) -> int:
        if self.steps:
            return self.steps
        if (batches := self.batches_per_epoch()) is None:
            raise InputError(
                "this task has no fixed training set; give `steps`", "training", "epochs"
            )
        epochs = self.training.epochs or self.default_epochs
        return ceil(epochs * max(1.0, batches) / self.training.accumulate)

    def batches_per_epoch(self) -> float | None:
        """How many batches hold the training set, if it is finite."""
        return None

    def check_recipe(self) -> None:
        if self.training.dropout and "a model's layers" not in self.offers:
            raise InputError("this task has no model's dropout to turn on", "training", "dropout")

    def within(self, context: RunContext) -> Self:
        placed = self.changed()
        placed._context = context
        return placed

    def changed(self, **options: Any) -> Self:
        """A copy with other options. Unlike `model_copy`, it keeps nothing computed from them."""
        copy = self.model_construct(
            **{k: getattr(self, k) for k in type(self).model_fields} | options
        )
        copy._context = self._context
        return cast(Self, copy)

    @property
    def device(self) -> str:
        return self._context.device

    def values_per_step(self) -> int:
        """Roughly, in one fit's largest tensor. Large fits gain nothing from sharing a model."""
        return 1

    def timing_proxy(self) -> Self:
        """A version with steps as slow, and little data to prepare. It serves time estimates."""
        return self

    def scoring_steps(self) -> float:
        """Roughly how many training steps take as long as scoring a fit."""
        return 0.0

    def prepare(self) -> None:
        """Fetch and compute what every cell of the regime needs, so that it happens once."""

    @abstractmethod
    def problem(self, streams: Sequence[Stream]) -> Problem: ...

    @abstractmethod
    def test_split(self, problem: Any) -> Any:
        """The sealed split for a problem's fits. Only final fits ask for it, after training."""

    @abstractmethod
    def blank_model(self, method: Method) -> nn.Module:
        """One fit's model without data, for counting."""

    def units(self, split: SplitName) -> Tensor | None:
        """If some examples are related: for each, the number of its independent unit, from 0."""
        return None

    def trainable_parameters(self, method: Method) -> int:
        """It refuses a method that this task cannot run as written."""
        if method.needs and method.needs not in self.offers:
            raise InputError(f"it changes {method.needs}, which this task lacks; leave it out here")
        method = method.scaled(self.budget)
        self.check_method(method)
        model = self.blank_model(method)
        check_used(method, model)
        return sum(parameter.numel() for parameter in trainable(model))

    def check_method(self, method: Method) -> None:
        """Refuse options of a method that would have no effect in this task."""

    def check_memory(self, method: Method) -> None:
        """Refuse a method that could not train on this machine."""

    def stored_bytes(self, method: Method) -> int:
        """Of all that a fit would save: what trains, and buffers such as calibrated scales."""
        state = self.blank_model(method.scaled(self.budget)).state_dict(keep_vars=True)
        own = {
            id(t): t for t in state.values() if t.requires_grad or not isinstance(t, nn.Parameter)
        }
        return sum(tensor.nbytes for tensor in own.values())

    def facts(self) -> DataFacts:
        """Read the data, refuse it if these options do not suit it, and identify it."""
        return DataFacts()


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]
