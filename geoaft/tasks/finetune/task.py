"""A method inside a pretrained model: what the tasks that fine-tune one share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Literal, cast

import torch
from pydantic import Field, WrapValidator
from torch import Tensor, nn

from geoaft.data.kinds import Dataset, SplitName
from geoaft.data.splits import NAMES
from geoaft.errors import InputError
from geoaft.methods.method import Method, Size, number_or
from geoaft.methods.peft_checks import check_options
from geoaft.methods.peft_method import Peft
from geoaft.models.memory import refuse_unless_it_fits
from geoaft.tasks.caching import Tensors
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.tasks.finetune.feeds import Feed
from geoaft.tasks.finetune.wrapping import adapted_names
from geoaft.tasks.packing import Packed, Sequences
from geoaft.tasks.recipe import BEFORE_RECIPES, FineTuningRecipe
from geoaft.tasks.split_data import D
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.task import FROZEN_BYTES, Problem, Steps, trainable
lazy from geoaft.models.backbone import Backbone
lazy from geoaft.tasks.finetune.dry_run import behaviour, made_up_states
lazy from geoaft.tasks.finetune.model import AdaptedModel, HeadOnly

_CALIBRATION_TOKENS = 1024
_VALUES_A_TOKEN = 8
"""The fewest that a block keeps for its backward pass, in multiples of the model's width."""


class FineTuning(DatasetTask[D]):
    base_rates = (0.001, 0.01)
    offers: ClassVar = {"a model's layers"}
    fits_at_once: ClassVar[int] = 1
    can_export: ClassVar[bool] = True

    model: str
    layers: Annotated[Size | Literal["all"], WrapValidator(number_or("all"))] = "all"
    """How many of the top layers are adapted."""
    cache: bool = True
    """Whether what lies below them runs once. Only round-off and dropout's draws depend on it."""
    steps: Steps = None
    training: Annotated[FineTuningRecipe, BEFORE_RECIPES] = FineTuningRecipe()
    batch_size: Size = 32
    head_lr: Annotated[float, Field(gt=0)] = 0.001
    """The head's rate beside an adapter. `base` has only the head, and searches its rate."""

    @abstractmethod
    def blank_head(self) -> nn.Module: ...

    @abstractmethod
    def examples(self, split: SplitName) -> Any:
        """A split's `feed`, with what it is scored against."""

    def feed(self, split: SplitName) -> Feed:
        return cast(Feed, self.examples(split).feed)

    def test_split(self, problem: Problem) -> Any:
        return self.examples("test")

    @property
    def backbone(self) -> Backbone:
        return self.encoder.backbone

    @property
    def depth(self) -> int:
        return self.backbone.config.num_hidden_layers if self.layers == "all" else self.layers

    def check_data(self) -> None:
        if self.depth > (most := self.backbone.config.num_hidden_layers):
            raise InputError(f"this model has only {most} layers", "layers")

    def layers_run(self, method: Method) -> int | None:
        """How many top layers a method's fits run. None stands for the whole model."""
        if not self.cache or method.needs_whole_model():
            return None
        return self.depth if method.wraps() or method.changes_attention() else 0

    def build(
        self,
        method: Method,
        head: nn.Module,
        generator: torch.Generator,
        calibration: Packed | None,
        blank: bool = False,
        kind: str = "",
    ) -> HeadOnly:
        if (layers := self.layers_run(method)) == 0:
            return HeadOnly(head)
        top = None if layers or self.layers == "all" else self.layers
        return AdaptedModel(
            self._network(layers, blank), head, method, generator, calibration, top, kind
        )

    def blank_model(self, method: Method) -> HeadOnly:
        return self.build(
            method, self.blank_head(), torch.Generator(), None, not method.reads_weights()
        )

    def prepare(self) -> None:
        if self.cache:
            self.backbone.upper(self.depth)  # which refuses a model that cannot be cut
        problem: Any = self.problem([])
        problem.head()
        for split in NAMES if self.cache else ():
            for layers in (0, self.depth):
                self.feed(split).below(layers)
        self.encoder.weight_bytes()

    def scoring_steps(self) -> float:
        return len(self.division.test) / self.batch_size / 2

    def check_method(self, method: Method) -> None:
        if not isinstance(method, Peft):
            is_fixed = method.wraps() and not trainable(self.blank_model(method).network)  # type: ignore[arg-type]
            if is_fixed and self._behaviour(method) == self._behaviour(_Inert()):
                raise InputError("its `wrap` changes nothing here, so it would run as `base`")
        elif not method.from_lock:
            if method.needs_whole_model():
                self._check_prompt(method)
            network = self._network(self.layers_run(method), blank=True)
            is_cut = self.depth < self.backbone.config.num_hidden_layers
            check_options(method, adapted_names(network), is_cut, self._behaviour)

    def check_memory(self, method: Method) -> None:
        """A lower bound: the weights, three more copies of what trains, and one batch's states."""
        layers, config = self.layers_run(method), self.backbone.config
        refuse_unless_it_fits(4 * self.backbone.parameter_count, "its weights", self.device)
        trained = sum(parameter.numel() for parameter in trainable(self.blank_model(method)))
        blocks = (
            config.num_hidden_layers if method.needs_whole_model() else self.depth * (layers != 0)
        )
        tokens = self.batch_size * self._typical_length
        states = blocks * tokens * config.hidden_size * _VALUES_A_TOKEN
        values = self.backbone.parameter_count + 3 * trained + states
        refuse_unless_it_fits(4 * values, "a training step", self.device)

    def _network(self, layers: int | None, blank: bool) -> Any:
        return self.backbone.upper(layers, blank) if layers else self.backbone.whole(blank)

    def _check_prompt(self, method: Peft) -> None:
        modality, most = self.split_data.modality, self.backbone.most_tokens
        if modality == "images":
            raise InputError("PEFT's prompts go before tokens, which images lack", "peft_type")
        if modality == "text pairs" and any(
            self.backbone.tokenizer("a", "b").get("token_type_ids", ())
        ):
            raise InputError(
                "PEFT's prompts drop the token types by which this model tells a pair's texts "
                "apart; leave the method out here",
                "peft_type",
            )
        virtual = method.options.get("num_virtual_tokens")
        if type(virtual) is not int or virtual < 1:
            raise InputError("give the prompt's length, as a whole number", "num_virtual_tokens")
        if virtual + self.max_tokens > most:
            raise InputError(
                f"with `max_tokens: {self.max_tokens}`, {virtual} more would overrun the model's "
                f"{most} positions; lower one of the two",
                "num_virtual_tokens",
            )

    @cached_property
    def _typical_length(self) -> float:
        return float(self.timing_proxy().feed("train").inputs.lengths.float().mean())

    def _behaviour(self, method: Method) -> str:
        if self.layers_run(method):
            packed = made_up_states(self.backbone.config.hidden_size, self.device)
        else:
            packed = self.timing_proxy().feed("train").below(None).pack(torch.arange(1))
        build: Any = partial(self.build, method, nn.Identity(), torch.Generator(), None)
        return behaviour(build, packed)


class _Inert(Method):
    def wrap(self, model: Any, generator: torch.Generator) -> nn.Module:
        return model  # type: ignore[no-any-return]


class FineTuningProblem(Problem):
    """One fit. A batch is the indices of its training examples."""

    def __init__(self, task: FineTuning[Dataset], streams: Sequence[Stream], examples: int) -> None:
        self.task, self.streams, self.examples = task, streams, examples
        self.feed = task.feed("train")

    @abstractmethod
    def head(self) -> nn.Module:
        """A new head, at the start that every method shares."""

    @abstractmethod
    def exported_head(self, model: Any) -> tuple[Tensors, dict[str, Any]]:
        """The head's tensors as they act on the model's own states, and what else a user needs."""

    @cached_property
    def start(self) -> Tensors:
        """What is fitted to the unadapted model, before any method trains."""
        return {name: each.to(self.task.device) for name, each in self.fit_start().items()}

    def fit_start(self) -> Tensors:
        return {}

    def model(self, method: Method, fit: int, kind: str = "") -> HeadOnly:
        task, generator = self.task, self.streams[fit].generator("start")
        # The cached states are made here, and so never under a training step's autocast.
        self.feed.below(layers := task.layers_run(method))
        sample = self.sample(layers) if method.changes_attention() else None
        return task.build(method, self.head().to(task.device), generator, sample, kind=kind)

    def batches(self) -> Iterator[Tensor]:
        return (
            order for (order,) in batch_orders(self.streams, self.examples, self.task.batch_size)
        )

    def training_loss(self, model: Any, batch: Any) -> Tensor:
        with model.training_step(self.task.training.dropout):
            return self.loss(model, batch)

    def own_rates(self, model: Any) -> dict[nn.Module, float]:
        is_alone = len(trainable(model)) == len(trainable(model.head))
        return {} if is_alone else {model.head: self.task.head_lr}

    def checkpoint(self, model: Any) -> dict[str, Tensor]:
        """Without the frozen weights."""
        tensors = model.state_dict(keep_vars=True).items()
        own = {
            id(t): (name, t)
            for name, t in tensors
            if t.requires_grad or not isinstance(t, nn.Parameter)
        }
        return {name: tensor.detach() for name, tensor in own.values()}

    def settle(self, model: Any) -> None:
        model.visit(
            self.sample(model.layers), lambda term, call, pairs: term.settle(call.q, call.k, pairs)
        )

    def describe(self, model: Any) -> dict[str, Tensor]:
        return dict(model.describe(self.sample(model.layers))) | {
            FROZEN_BYTES: self.task.encoder.weight_bytes()
        }

    def sample(self, layers: int | None) -> Packed:
        """Evenly spaced training sequences."""
        sequences: Sequences = self.feed.below(layers)
        stride = 1 + int(sequences.lengths.sum()) // _CALIBRATION_TOKENS
        return sequences.pack(torch.arange(0, len(sequences), stride))
