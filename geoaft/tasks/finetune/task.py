"""A method inside a pretrained model's attention: what classification and language models share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, WrapValidator
from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.measures import DataFacts
from geoaft.methods.method import Method, Size, number_or
from geoaft.methods.peft_checks import check_options
from geoaft.methods.peft_method import Peft
from geoaft.models.quantising import Precision
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.tasks.finetune.wrapping import adapted_names
from geoaft.tasks.packing import Packed, Sequences
from geoaft.tasks.recipe import BEFORE_RECIPES, FineTuningRecipe
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.task import FROZEN_BYTES, Problem, Steps, trainable

if TYPE_CHECKING:
    from geoaft.tasks.finetune.model import AdaptedModel

_CALIBRATION_TOKENS = 1024


class FineTuning(DatasetTask):
    base_rates = (0.001, 0.01)
    offers: ClassVar = {"a model's layers"}
    fits_at_once: ClassVar[int] = 1

    model: str
    layers: Annotated[Size | Literal["all"], WrapValidator(number_or("all"))] = "all"
    """How many of the top layers are adapted. Those below run once, for all fits."""
    steps: Steps = None
    training: Annotated[FineTuningRecipe, BEFORE_RECIPES] = FineTuningRecipe()
    batch_size: Size = 32
    head_lr: Annotated[float, Field(gt=0)] = 0.001
    """The head's rate beside an adapter. `base` has only the head, and searches its rate."""

    @property
    def weight_precision(self) -> Precision:
        return self.precision

    @property
    def depth(self) -> int:
        return self.backbone.config.num_hidden_layers if self.layers == "all" else self.layers

    def facts(self) -> DataFacts:
        if self.depth > (most := self.backbone.config.num_hidden_layers):
            raise InputError(f"this model has only {most} layers", "layers")
        return super().facts()

    def prepare(self) -> None:
        problem: Any = self.problem([])
        problem.head()
        self.test_split(problem)
        self.frozen_bytes()

    def scoring_steps(self) -> float:
        return len(self.division.test) / self.batch_size / 2

    @abstractmethod
    def blank_head(self) -> nn.Module: ...

    def blank_model(self, method: Method) -> "AdaptedModel":
        from geoaft.tasks.finetune.model import AdaptedModel

        # A `wrap` may read the weights, as PiSSA does.
        upper = self.backbone.upper(self.depth, blank=not method.wraps())
        return AdaptedModel(upper, self.blank_head(), method, torch.Generator(), None)

    def check_method(self, method: Method) -> None:
        if not isinstance(method, Peft):
            is_fixed = method.wraps() and not trainable(self.blank_model(method).upper)
            if is_fixed and self._behaviour(method) == self._behaviour(Method()):
                raise InputError("its `wrap` changes nothing here, so it would run as `base`")
        elif not method.from_lock:
            modules = adapted_names(self.backbone.upper(self.depth, blank=True))
            is_cut = self.depth < self.backbone.config.num_hidden_layers
            check_options(method, modules, is_cut, self._behaviour)

    def _behaviour(self, method: Method) -> str:
        from geoaft.tasks.finetune.dry_run import behaviour

        return behaviour(self.backbone.upper(self.depth), method)

    def frozen_bytes(self) -> Tensor:
        def count() -> dict[str, Tensor]:
            return {"bytes": torch.tensor([self.backbone.nbytes])}

        return self.disk_cached(["bytes", self.predicts_tokens], np.arange(0), count)["bytes"]


class FineTuningProblem(Problem):
    """One fit of the top layers, on the states that the lower ones gave."""

    def __init__(self, task: FineTuning, streams: Sequence[Stream], train: Sequences) -> None:
        self.task, self.streams, self.sequences = task, streams, train

    @abstractmethod
    def head(self) -> nn.Module:
        """A new head, at the start that every method shares."""

    def model(self, method: Method, fit: int) -> "AdaptedModel":
        return self.adapted(method, self.head(), self.streams[fit].generator("start"))

    def adapted(
        self, method: Method, head: nn.Module, generator: torch.Generator
    ) -> "AdaptedModel":
        from geoaft.tasks.finetune.model import AdaptedModel

        task = self.task
        upper, head = task.backbone.upper(task.depth), head.to(task.device)
        return AdaptedModel(upper, head, method, generator, self._sample)

    def batches(self) -> Iterator[tuple[Tensor, Packed]]:
        for (order,) in batch_orders(self.streams, len(self.sequences), self.task.batch_size):
            yield order, self.sequences.pack(order)

    def training_loss(self, model: Any, batch: Any) -> Tensor:
        with model.training_step():
            return self.loss(model, batch)

    def own_rates(self, model: Any) -> dict[nn.Module, float]:
        return {model.head: self.task.head_lr} if trainable(model.upper) else {}

    def settle(self, model: Any) -> None:
        model.settle(self._sample)

    def describe(self, model: Any) -> dict[str, Tensor]:
        return dict(model.describe(self._sample)) | {FROZEN_BYTES: self.task.frozen_bytes()}

    @cached_property
    def _sample(self) -> Packed:
        """Evenly spaced training sequences."""
        stride = 1 + len(self.sequences.states) // _CALIBRATION_TOKENS
        return self.sequences.pack(torch.arange(0, len(self.sequences), stride))
