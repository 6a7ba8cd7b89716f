"""`synthetic`: recover a known teacher's attention from fixed, random queries and keys."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import torch
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator
from torch import Tensor

from geoaft import registry
from geoaft.errors import InputError, under
from geoaft.geometry.family import WithFamily
from geoaft.geometry.heads import centred_sd, each
from geoaft.geometry.residual import GeometryResidual
from geoaft.measures import DataFacts, Design, Metric
from geoaft.methods.method import Method, Size
from geoaft.methods.scorer import Scorer, base_scores
from geoaft.methods.stacking import stack
from geoaft.tasks.describe import describe_scorer
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.synthetic.theory import MAX_HEAD_DIM, examine
from geoaft.tasks.task import Problem, Task

MAX_VALUES = 2**24
"""The most numbers that one split of one seed may hold."""
_CALIBRATION_SEQUENCES = 64


class Teacher(WithFamily):
    """The base scores plus a geometry in a hidden random subspace, which each seed redraws."""

    dim: Size = 4
    strength: Annotated[float, Field(ge=0.01, le=100)] = 1.5
    """The SD of the teacher's centred geometry. The base scores have an SD near 1."""
    share_heads: bool = False
    """Whether all heads have one geometry. Otherwise each draws its own."""


def _parse_teacher(values: Any) -> Teacher:
    if isinstance(values, Mapping) and "family" in values:
        with under("family"):
            values = {**registry.load("family", values["family"]).teacher_defaults, **values}
    return Teacher.parse(values)


class Sequences(NamedTuple):
    """Each tensor is (sequences, fits · heads, tokens, ·), with the heads leading in memory."""

    q: Tensor
    k: Tensor
    attention: Tensor


class Synthetic(Task):
    design: ClassVar[Design] = "redrawn"
    main_metric = "recovery"
    metrics: ClassVar = {
        "recovery": Metric(higher_is_better=True, fraction=True),
        "kl": Metric(higher_is_better=False),
    }

    teacher: Annotated[SerializeAsAny[Teacher], BeforeValidator(_parse_teacher)]
    heads: Annotated[Size, Field(le=64)] = 1
    head_dim: Size = 16
    tokens: Annotated[Size, Field(ge=2)] = 16
    """Queries, and keys, in one sequence."""
    train_sequences: Annotated[int, Field(ge=1)] = 256
    validation_sequences: Annotated[int, Field(ge=1)] = 64
    test_sequences: Annotated[int, Field(ge=1)] = 128
    batch_size: Size = 8
    """Sequences per step."""
    temperature: bool = False
    """Whether every method learns a temperature. The teacher already has the base's."""
    theory: bool = False
    """Whether to measure what kind of change each fit made."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.theory and self.head_dim > MAX_HEAD_DIM:
            raise InputError(f"needs a head_dim of at most {MAX_HEAD_DIM}", "theory")
        for key in ("train_sequences", "validation_sequences", "test_sequences"):
            if (values := getattr(self, key) * self.values_per_sequence) > MAX_VALUES:
                raise InputError(
                    f"this split holds {values:,} numbers per seed, and the limit is "
                    f"{MAX_VALUES:,}; use fewer sequences or tokens",
                    key,
                )
        return self

    @property
    def values_per_sequence(self) -> int:
        return self.heads * self.tokens * (self.tokens + 2 * self.head_dim)

    def values_per_step(self) -> int:
        return min(self.batch_size, self.train_sequences) * self.values_per_sequence

    def batches_per_epoch(self) -> float:
        return self.train_sequences / self.batch_size

    def components(self) -> list[registry.Component]:
        return self.teacher.components()

    def build_teacher(self, generator: torch.Generator) -> GeometryResidual:
        return GeometryResidual(
            self.teacher.family,
            self.heads,
            self.head_dim,
            self.teacher.dim,
            tied=True,
            share_heads=self.teacher.share_heads,
            generator=generator,
            **self.teacher.family_settings(),
        )

    def facts(self) -> DataFacts:
        with under("teacher"):
            self.build_teacher(torch.Generator())  # a family may refuse its size
        return DataFacts()

    def problem(self, streams: Sequence[Stream]) -> Imitation:
        return Imitation(self, streams)

    def test_split(self, problem: Imitation) -> Sequences:
        return problem.draw("test", self.test_sequences)

    def blank_model(self, method: Method) -> Scorer:
        return Scorer(method, self.head_dim, self.temperature, torch.Generator(), self.heads)


class Imitation(Problem):
    def __init__(self, task: Synthetic, streams: Sequence[Stream]) -> None:
        self.task, self.streams = task, streams
        self.teachers = {stream: self._teacher(stream) for stream in dict.fromkeys(streams)}
        self.train = self.draw("train", task.train_sequences)
        self.validation = self.draw("validation", task.validation_sequences)
        self.examples_per_step = (
            min(task.batch_size, task.train_sequences) * task.heads * task.tokens
        )

    def _inputs(self, stream: Stream, purpose: str, sequences: int) -> tuple[Tensor, Tensor]:
        shape = (2, sequences, self.task.heads, self.task.tokens, self.task.head_dim)
        q, k = torch.randn(shape, generator=stream.generator(purpose))
        return q, k

    @torch.no_grad()
    def _teacher(self, stream: Stream) -> GeometryResidual:
        teacher = self.task.build_teacher(stream.generator("teacher"))
        sequences = min(_CALIBRATION_SEQUENCES, MAX_VALUES // self.task.values_per_sequence)
        scores = teacher.unit_scores(*self._inputs(stream, "teacher's scale", sequences))
        teacher.scale.copy_(self.task.teacher.strength / centred_sd(scores))
        return teacher

    @torch.no_grad()
    def draw(self, split: str, sequences: int) -> Sequences:
        drawn = {}
        for stream, teacher in self.teachers.items():
            q, k = self._inputs(stream, split, sequences)
            # The plain formula, so that a kernel's fault cannot hide in teacher and student alike.
            scores = base_scores(q, k) + teacher.unit_scores(q, k) * each(teacher.scale)
            drawn[stream] = [x.transpose(0, 1) for x in (q, k, scores.softmax(-1))]
        columns = zip(*(drawn[stream] for stream in self.streams), strict=True)
        return Sequences(
            *(torch.cat(column).to(self.task.device).transpose(0, 1) for column in columns)
        )

    def model(self, method: Method, fit: int) -> Scorer:
        generator, heads = self.streams[fit].generator("start"), self.task.heads
        scorer = Scorer(method, self.task.head_dim, self.task.temperature, generator, heads)
        sample = (slice(_CALIBRATION_SEQUENCES), slice(fit * heads, (fit + 1) * heads))
        scorer.to(self.task.device).calibrate(self.train.q[sample], self.train.k[sample])
        return scorer

    def batches(self) -> Iterator[Sequences]:
        sequences, heads = self.train.q.shape[:2]
        pools = [column.transpose(0, 1).flatten(0, 1) for column in self.train]
        offsets = torch.arange(heads).view(-1, self.task.heads, 1) * sequences
        for order in batch_orders(self.streams, sequences, self.task.batch_size):
            rows = (order.unsqueeze(1) + offsets).view(-1).to(self.task.device)
            taken = (pool.index_select(0, rows).unflatten(0, (heads, -1)) for pool in pools)
            yield Sequences(*(column.transpose(0, 1) for column in taken))

    def loss(self, model: Scorer, batch: Sequences) -> Tensor:
        log_attention = model(batch.q, batch.k).transpose(0, 1).log_softmax(-1)
        terms: Tensor = log_attention * batch.attention.transpose(0, 1)
        return terms.reshape(len(self.streams), -1).sum(1) / -self.examples_per_step

    def settle(self, model: Scorer) -> None:
        model.settle(self.train.q[:_CALIBRATION_SEQUENCES], self.train.k[:_CALIBRATION_SEQUENCES])

    def evaluate(self, model: Scorer, split: Sequences) -> dict[str, Tensor]:
        """R = (L_base − L) / (L_base − L_oracle). The oracle is the teacher, whose KL is 0."""
        kl, base = (
            self._per_fit(_kl(split.attention, scorer(split.q, split.k)))
            for scorer in (model, base_scores)
        )
        return {"kl": kl, "recovery": 1 - kl / base}

    def describe(self, model: Scorer) -> dict[str, Tensor]:
        q, k, _ = self.validation
        found = describe_scorer(model, q, k)
        teachers = stack([self.teachers[stream] for stream in self.streams])
        truths = teachers.identifiable(q.cpu(), k.cpu())
        for name, learned in model.identifiable(q, k).items():
            if name in truths:
                found[f"{name}_error"] = _error(learned.cpu(), truths[name])
        if self.task.theory:
            generator = Stream(self.streams[0].regime, 0).generator("theory")
            found |= examine(deepcopy(model).cpu(), q.cpu(), k.cpu(), generator)
        return {name: self._per_fit(values) for name, values in found.items()}

    def _per_fit(self, per_head: Tensor) -> Tensor:
        return per_head.double().view(-1, self.task.heads).mean(1)


def _kl(attention: Tensor, scores: Tensor) -> Tensor:
    """KL(teacher ‖ student), averaged over each head's rows."""
    teacher = attention.double()
    terms = torch.xlogy(teacher, teacher) - teacher * scores.double().log_softmax(-1)
    return terms.sum(-1).mean((0, 2))


def _error(learned: Tensor, truth: Tensor) -> Tensor:
    """|difference| for numbers; for matrices, the distance once both have unit Frobenius norm."""
    if learned.dim() == 1:
        return (learned - truth).abs()
    learned, truth = (torch.nn.functional.normalize(x.flatten(1)) for x in (learned, truth))
    return (learned - truth).square().sum(-1).sqrt()
