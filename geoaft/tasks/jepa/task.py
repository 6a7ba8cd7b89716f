"""`jepa`: predict the latents of hidden image patches, under a fixed or a learned distance."""

from collections.abc import Iterator, Sequence
from math import isqrt
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from geoaft.data.kinds import Labelled, SplitName
from geoaft.errors import InputError
from geoaft.geometry.heads import centred_sd, squared_distance
from geoaft.geometry.latent_distance import FIXED, LatentDistance
from geoaft.geometry.residual import GeometryResidual
from geoaft.methods.method import Method, Size
from geoaft.methods.predictor import Predictor
from geoaft.models.quantising import store
from geoaft.tasks.caching import Tensors, memoized
from geoaft.tasks.compression import Compression
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.tasks.encoder import Pixels
from geoaft.tasks.frozen_forward import resized
from geoaft.tasks.jepa.networks import HEADS, Networks
from geoaft.tasks.jepa.representation import (
    collapse_penalty,
    effective_rank,
    neighbour_hits,
    probe_hits,
)
from geoaft.tasks.labels import SHARE
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.task import FROZEN_BYTES, Problem


class Images(NamedTuple):
    patches: Tensor  # (images, patches, pixels or latent_dim)
    labels: Tensor
    nbytes: int


class Jepa(DatasetTask[Labelled]):
    """With a `model`, its patch latents are frozen, and only the predictor trains."""

    takes = Labelled
    base_rates = (0.001, 0.01)
    offers: ClassVar = {"a predictor"}
    fits_at_once: ClassVar[int] = 1
    main_metric = "probe_accuracy"
    metrics: ClassVar = dict.fromkeys(("probe_accuracy", "neighbour_accuracy"), SHARE)

    image_size: Pixels = 28
    patch_size: Size = 7
    """Without a model. A model has its own."""
    latent_dim: Annotated[Size, Field(multiple_of=HEADS)] = 64
    encoder_layers: Size = 2
    batch_size: Annotated[Size, Field(ge=2)] = 64
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.99
    """Of the target encoder's moving average."""
    spread: Annotated[float, Field(ge=0)] = 0.1
    """The weight of the penalty that keeps the encoder's latents from collapsing."""
    distance_lr: Annotated[float, Field(gt=0)] = 0.03
    """The rate of a learned distance. A method's `lr` is that of the networks."""

    def check_data(self) -> None:
        if (modality := self.dataset.modality) != "images":
            raise InputError(f"holds {modality}; this task takes images", "data")
        if self.model is not None:
            self.encoder.check_reads(images=True)
            if self.latent_dim > (most := self.encoder.backbone.config.hidden_size):
                raise InputError(f"this model's latents are only {most} wide", "latent_dim")
            self.encoder.check_states_fit()
        self.encoder.check_patches(self.patch, fewest=2)

    @property
    def patch(self) -> int:
        return self.patch_size if self.model is None else self.encoder.backbone.config.patch_size

    @property
    def channels(self) -> int:
        return 1 if self.dataset.inputs[0].ndim == 2 else 3

    def problem(self, streams: Sequence[Stream]) -> Prediction:
        return Prediction(self, streams[0])

    def test_split(self, problem: Prediction) -> Images:
        return self.images("test")

    def check_method(self, method: Method) -> None:
        if type(method) is Predictor and method.model_fields_set <= {"lr"}:
            raise InputError("it would run as `base`; set `distance`, `extra_units` or `trains`")

    def blank_model(self, method: Method) -> Learner:
        return Learner(self, method, torch.Generator())

    @memoized
    def images(self, split: SplitName) -> Images:
        patches = self.pixels(split) if self.model is None else self._compressed(split)
        values, nbytes = store(patches.flatten(0, 1), self.precision)
        labels = torch.from_numpy(self.dataset.labels[self.division[split]])
        return Images(values.view_as(patches).to(self.device), labels.to(self.device), nbytes)

    def latents(self, split: SplitName) -> Tensor:
        """The model's (images, patches, width) outputs, without its class token."""
        states = self.encoder.states(split, 0)["states"]
        patches = (self.image_size // self.patch) ** 2
        return states.view(len(self.division[split]), -1, states.shape[-1])[:, -patches:]

    def pixels(self, split: SplitName) -> Tensor:
        images = [self.dataset.inputs[row] for row in self.division[split]]
        side, mode = self.image_size // self.patch, "L" if self.channels == 1 else "RGB"
        grid = resized(images, self.image_size, mode).view(len(images), side, self.patch, side, -1)
        return grid.transpose(2, 3).reshape(len(images), side**2, -1) * 4 - 1

    def _compressed(self, split: SplitName) -> Tensor:
        def fit() -> Tensors:
            train = self.latents("train").flatten(0, 1).double()
            return Compression.fit(train, self.latent_dim)._asdict()

        axes = self.encoder.disk_cached(
            ["patch axes", self.image_size, self.latent_dim], self.division.train, fit
        )
        return Compression(axes["mean"].float(), axes["axes"].float())(self.latents(split))


class Learner(nn.Module):
    def __init__(self, task: Jepa, method: Method, generator: torch.Generator) -> None:
        super().__init__()
        width, control = task.latent_dim, method if isinstance(method, Predictor) else Predictor()
        inputs = task.channels * task.patch**2 if task.model is None else None
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(generator.initial_seed())
            patches = (task.image_size // task.patch) ** 2
            self.networks = Networks(patches, inputs, width, task.encoder_layers)
            if control.extra_units:
                self.networks.predictor.widen(control.extra_units)
        self.fixed, self.learned = control.distance, None
        term = method.term(1, width, generator)
        if method.update(width, width, generator) or not isinstance(term, GeometryResidual | None):
            raise InputError("is not a distance; `jepa` takes a gated residual, with no LoRA")
        if term is not None:
            if term.key_projection is not None:
                raise InputError("two projections would not give a distance; set `tied: true`")
            self.learned = LatentDistance(term, width)
        if not control.trains:
            self.requires_grad_(False)

    def distance(self, predicted: Tensor, target: Tensor) -> Tensor:
        if self.learned is None:
            return FIXED[self.fixed](predicted, target).mean()
        return self.learned(predicted, target)  # type: ignore[no-any-return]


class Prediction(Problem):
    """Labels reach only the probes, after training."""

    def __init__(self, task: Jepa, stream: Stream) -> None:
        self.task, self.stream = task, stream
        self.train, self.validation = task.images("train"), task.images("validation")
        self.examples_per_step = min(task.batch_size, len(self.train.labels))

    def model(self, method: Method, fit: int) -> Learner:
        return Learner(self.task, method, self.stream.generator("start")).to(self.task.device)

    def batches(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Patches, and the visible and hidden ones: the half that is nearest a random point."""
        patches, generator = self.train.patches, self.stream.generator("masks")
        side = isqrt(patches.shape[1])
        centres = torch.cartesian_prod(*[torch.arange(side) + 0.5] * 2)
        for (order,) in batch_orders([self.stream], len(patches), self.task.batch_size):
            points = side * torch.rand(len(order), 1, 2, generator=generator)
            nearest = (centres - points).square().sum(-1).argsort(-1).to(patches.device)
            hidden, visible = nearest.tensor_split(2, 1)
            yield patches[order], visible, hidden

    def loss(self, model: Learner, batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        (patches, visible, hidden), networks = batch, model.networks
        if torch.is_grad_enabled():
            networks.follow(self.task.momentum)
        context = networks.context(patches, visible)
        predicted = networks.predict(context, visible, hidden)
        loss = model.distance(predicted, networks.targets(patches, hidden))
        if networks.encoder is None:
            return loss
        return loss + self.task.spread * collapse_penalty(context.mean(1))

    def own_rates(self, model: Learner) -> dict[nn.Module, float]:
        return {} if model.learned is None else {model.learned: self.task.distance_lr}

    def settle(self, model: Learner) -> None:
        pass

    def evaluate(self, model: Learner, split: Images) -> dict[str, Tensor]:
        train, test = ((_represent(model, s), s.labels) for s in (self.train, split))
        judges = {"probe_accuracy": probe_hits, "neighbour_accuracy": neighbour_hits}
        if not all(features.isfinite().all() for features, _ in (train, test)):
            return dict.fromkeys(judges, torch.full((1, len(split.labels)), torch.nan))
        classes = len(self.task.dataset.classes)
        return {name: judge(train, test, classes).float()[None] for name, judge in judges.items()}

    def describe(self, model: Learner) -> dict[str, Tensor]:
        features = _represent(model, self.validation).nan_to_num(0, 0, 0)
        found = {
            "effective_rank": effective_rank(features),
            FROZEN_BYTES: torch.tensor(self.train.nbytes),
        }
        if model.learned is not None:
            residual, latents = model.learned.residual, features[None, None, :256]
            numbers = residual.identifiable(latents, latents).items()
            found |= {name: value for name, value in numbers if value.dim() == 1}
            fixed = squared_distance(latents, latents) / latents.shape[-1]
            found["residual_ratio"] = centred_sd(residual(latents, latents)) / centred_sd(fixed)
        return {name: value.reshape(1) for name, value in found.items()}


def _represent(model: Any, images: Images) -> Tensor:
    return torch.cat([model.networks.represent(part) for part in images.patches.split(128)])
