"""A linear head on a model's pooled states: what classification and regression share."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from geoaft.data.kinds import Dataset, SplitName
from geoaft.errors import InputError
from geoaft.methods.method import Method, Size
from geoaft.tasks.caching import Tensors, memoized
from geoaft.tasks.compression import Compression
from geoaft.tasks.encoder import Pixels
from geoaft.tasks.features import Features
from geoaft.tasks.finetune.feeds import Feed
from geoaft.tasks.finetune.task import FineTuning, FineTuningProblem
from geoaft.tasks.linear_probe import Split
from geoaft.tasks.packing import Pooling
from geoaft.tasks.split_data import D
from geoaft.tasks.streams import Stream


class Examples(NamedTuple):
    feed: Feed
    truth: Tensor


class PooledFineTuning(FineTuning[D]):
    truth_field: ClassVar[str]
    """The data set's field that holds what is predicted."""

    image_size: Pixels = 224
    pooling: Pooling = "mean"
    latent_dim: Size | None = None
    """How many principal components of the pooled states the head reads. By default, all."""
    qk_dim: Size | None = None
    """How many principal directions of each attention head's queries and keys are compared."""
    head_start: Literal["probe", "zero"] = "probe"
    """Where the head starts beside an adapter. `base` always starts from the probe."""

    @cached_property
    def features(self) -> Features:
        return Features(self.encoder, self.pooling, self.latent_dim)

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    def check_data(self) -> None:
        if self.split_data.modality == "features":
            raise InputError(
                "holds numeric features, which no model reads; use `prototype` for classes, "
                "and no `model` for targets",
                "data",
            )
        super().check_data()
        self.features.check()
        self.encoder.check_qk_dim()
        if self.cache:
            self.encoder.check_states_fit()

    def blank_head(self) -> nn.Linear:
        return nn.utils.skip_init(nn.Linear, self.features.components, self.outputs)  # type: ignore[no-any-return]

    @memoized
    def examples(self, split: SplitName) -> Examples:
        rows, encoder = self.division[split], self.encoder
        inputs, states = partial(encoder.inputs, "inputs", rows), partial(encoder.states, split)
        truth = torch.from_numpy(getattr(self.dataset, self.truth_field)[rows])
        return Examples(Feed(inputs, states, self.device), truth.to(self.device))


class PooledProblem(FineTuningProblem):
    """The head reads PCA coordinates, and starts as the best linear probe of the unadapted model.

    From a blank head, an adapter would get the credit for merely speeding up the head's training.
    But a probe reads the unadapted model's quirks, and an adapter can do better from zero.
    """

    task: PooledFineTuning[Dataset]

    def __init__(self, task: PooledFineTuning[Dataset], streams: Sequence[Stream]) -> None:
        self.train, self.validation = task.examples("train"), task.examples("validation")
        super().__init__(task, streams, len(self.train.truth))
        self.examples_per_step = min(task.batch_size, self.examples)

    @abstractmethod
    def loss_of(self, outputs: Tensor, truth: Tensor) -> Tensor: ...

    @abstractmethod
    def metrics(self, outputs: Tensor, truth: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def fit_probe(self, train: Split, validation: Split) -> tuple[Tensor, Tensor]:
        """The head's first weight and bias."""

    def head(self) -> nn.Linear:
        head = self.task.blank_head()
        head.load_state_dict({name: self.start[name] for name in ("weight", "bias")})
        return head

    def model(self, method: Method, fit: int, kind: str = "") -> Any:
        model = super().model(method, fit, kind)
        if self.task.head_start == "zero" and (method.wraps() or method.changes_attention()):
            for parameter in model.head.parameters():
                nn.init.zeros_(parameter)
        return model

    def loss(self, model: Any, batch: Tensor) -> Tensor:
        packed = self.feed.below(model.layers).pack(batch)
        outputs = self._outputs(model, packed.pool(model(packed), self.task.pooling))
        return self.loss_of(outputs, self.train.truth[batch])

    def evaluate(self, model: Any, split: Examples) -> dict[str, Tensor]:
        found = self.metrics(self._outputs(model, self.pooled(model, split.feed)), split.truth)
        return {name: values.unsqueeze(0) for name, values in found.items()}

    def exported_head(self, model: Any) -> tuple[Tensors, dict[str, Any]]:
        """The principal components are folded in."""
        weight = model.head.weight @ self.start["axes"].T
        tensors = {"weight": weight, "bias": model.head.bias - weight @ self.start["mean"]}
        size = "image_size" if self.task.split_data.modality == "images" else "max_tokens"
        return tensors, self.task.model_dump(include={"pooling", size})

    def compress(self, pooled: Tensor) -> Tensor:
        return Compression(self.start["mean"], self.start["axes"])(pooled)

    @torch.no_grad()
    def pooled(self, model: Any, feed: Feed) -> Tensor:
        sequences = feed.below(model.layers)
        pooled = torch.empty(len(sequences), self.task.features.width, device=self.task.device)
        for chosen, packed in sequences.chunks():
            pooled[chosen] = packed.pool(model(packed), self.task.pooling)
        return pooled

    def _outputs(self, model: Any, pooled: Tensor) -> Tensor:
        with torch.autocast(pooled.device.type, enabled=False):
            outputs: Tensor = model.head(self.compress(pooled.float()))
        return outputs

    def fit_start(self) -> Tensors:
        task = self.task
        choices = task.model_dump(
            include={"cache", "image_size", "pooling", "latent_dim", "two_level"}
        )
        what = ["head", task.truth_field, choices, task.division.validation.tolist()]
        return task.encoder.disk_cached(what, task.division.train, self._fit_axes_and_probe)

    def _fit_axes_and_probe(self) -> Tensors:
        unadapted = self.task.build(Method(), nn.Identity(), torch.Generator(), None)
        splits = (self.train, self.validation)
        pooled = [self.pooled(unadapted, split.feed) for split in splits]
        fitted = Compression.fit(pooled[0].double(), self.task.latent_dim)
        compress = Compression(fitted.mean.float(), fitted.axes.float())
        train, validation = ((compress(x), s.truth) for x, s in zip(pooled, splits, strict=True))
        weight, bias = self.fit_probe(train, validation)
        found = compress._asdict() | {"weight": weight, "bias": bias}
        return {name: tensor.cpu() for name, tensor in found.items()}
