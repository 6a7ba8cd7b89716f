"""`synthetic`: recover a known teacher's attention from fixed, random queries and keys."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import torch
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator
from torch import Tensor

from geoaft import registry
from geoaft.errors import InputError, under
from geoaft.geometry.family import WithFamily
from geoaft.geometry.heads import centred_sd, each
from geoaft.geometry.residual import GeometryResidual
from geoaft.measures import Design, Metric
from geoaft.methods.method import Method, Size
from geoaft.methods.scorer import Scorer, base_scores
from geoaft.tasks.describe import describe_scorer
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.task import Problem, Task

MAX_VALUES = 2**24
"""The most numbers that one split of one seed may hold."""
_CALIBRATION_SEQUENCES = 64


class Teacher(WithFamily):
    """The base scores plus a geometry in a hidden random subspace, which each seed redraws."""

    dim: Size = 4
    strength: Annotated[float, Field(ge=0.01, le=100)] = 1.5
    """The SD of the teacher's centred geometry. The base scores have an SD near 1."""


def _parse_teacher(values: Any) -> Teacher:
    if isinstance(values, Mapping) and "family" in values:
        with under("family"):
            values = {**registry.load("family", values["family"]).teacher_defaults, **values}
    return Teacher.parse(values)


class Sequences(NamedTuple):
    """Each tensor is (sequences, fits, tokens, ·), with fits leading in memory."""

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

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        for key in ("train_sequences", "validation_sequences", "test_sequences"):
            values = getattr(self, key) * self.tokens * (self.tokens + 2 * self.head_dim)
            if values > MAX_VALUES:
                raise InputError(
                    f"this split holds {values:,} numbers per seed, and the limit is "
                    f"{MAX_VALUES:,}; use fewer sequences or tokens",
                    key,
                )
        return self

    def components(self) -> list[registry.Component]:
        return self.teacher.components()

    def problem(self, streams: Sequence[Stream]) -> "Imitation":
        return Imitation(self, streams)

    def test_split(self, problem: "Imitation") -> Sequences:
        return problem.draw("test", self.test_sequences)

    def blank_model(self, method: Method) -> Scorer:
        return Scorer(method, self.head_dim, self.temperature, torch.Generator())


class Imitation(Problem):
    def __init__(self, task: Synthetic, streams: Sequence[Stream]) -> None:
        self.task, self.streams = task, streams
        self.teachers = {stream: self._teacher(stream) for stream in dict.fromkeys(streams)}
        self.train = self.draw("train", task.train_sequences)
        self.validation = self.draw("validation", task.validation_sequences)
        self.examples_per_step = min(task.batch_size, task.train_sequences) * task.tokens

    def _inputs(self, stream: Stream, purpose: str, sequences: int) -> tuple[Tensor, Tensor]:
        shape = (2, sequences, 1, self.task.tokens, self.task.head_dim)
        q, k = torch.randn(shape, generator=stream.generator(purpose))
        return q, k

    @torch.no_grad()
    def _teacher(self, stream: Stream) -> GeometryResidual:
        wanted = self.task.teacher
        teacher = GeometryResidual(
            wanted.family,
            1,
            self.task.head_dim,
            wanted.dim,
            tied=True,
            generator=stream.generator("teacher"),
            **wanted.family_settings(),
        )
        sample = self._inputs(stream, "teacher's scale", _CALIBRATION_SEQUENCES)
        teacher.scale.copy_(wanted.strength / centred_sd(teacher.unit_scores(*sample)))
        return teacher

    @torch.no_grad()
    def draw(self, split: str, sequences: int) -> Sequences:
        drawn = {}
        for stream, teacher in self.teachers.items():
            q, k = self._inputs(stream, split, sequences)
            # The plain formula, so that a kernel's fault cannot hide in teacher and student alike.
            scores = base_scores(q, k) + teacher.unit_scores(q, k) * each(teacher.scale)
            drawn[stream] = (q[:, 0], k[:, 0], scores.softmax(-1)[:, 0])
        columns = zip(*(drawn[stream] for stream in self.streams), strict=True)
        return Sequences(*(torch.stack(column).transpose(0, 1) for column in columns))

    def model(self, method: Method, fit: int) -> Scorer:
        generator = self.streams[fit].generator("start")
        scorer = Scorer(method, self.task.head_dim, self.task.temperature, generator)
        sample = (slice(_CALIBRATION_SEQUENCES), slice(fit, fit + 1))
        scorer.calibrate(self.train.q[sample], self.train.k[sample])
        return scorer

    def batches(self) -> Iterator[Sequences]:
        sequences, fits = self.train.q.shape[:2]
        pools = [column.transpose(0, 1).flatten(0, 1) for column in self.train]
        offsets = torch.arange(fits).unsqueeze(1) * sequences
        for order in batch_orders(self.streams, sequences, self.task.batch_size):
            rows = (order + offsets).view(-1)
            taken = (pool.index_select(0, rows).unflatten(0, (fits, -1)) for pool in pools)
            yield Sequences(*(column.transpose(0, 1) for column in taken))

    def loss(self, model: Scorer, batch: Sequences) -> Tensor:
        log_attention = model(batch.q, batch.k).transpose(0, 1).log_softmax(-1)
        total: Tensor = (log_attention * batch.attention.transpose(0, 1)).sum()
        return total / -self.examples_per_step

    def evaluate(self, model: Scorer, split: Sequences) -> dict[str, Tensor]:
        """R = (L_base − L) / (L_base − L_oracle). The oracle is the teacher, whose KL is 0."""
        kl = _kl(split.attention, model(split.q, split.k))
        return {"kl": kl, "recovery": 1 - kl / _kl(split.attention, base_scores(split.q, split.k))}

    def describe(self, model: Scorer) -> dict[str, Tensor]:
        found = describe_scorer(model, self.validation.q, self.validation.k)
        truths = [self.teachers[stream].identifiable() for stream in self.streams]
        for name, learned in model.identifiable().items():
            if name in truths[0]:
                found[f"{name}_error"] = _error(learned, torch.cat([t[name] for t in truths]))
        return found


def _kl(attention: Tensor, scores: Tensor) -> Tensor:
    """KL(teacher ‖ student), averaged over each fit's rows."""
    teacher = attention.double()
    terms = torch.xlogy(teacher, teacher) - teacher * scores.double().log_softmax(-1)
    return terms.sum(-1).mean((0, 2))


def _error(learned: Tensor, truth: Tensor) -> Tensor:
    """|difference| for numbers; for matrices, the distance once both have unit Frobenius norm."""
    if learned.dim() == 1:
        return (learned - truth).abs()
    learned, truth = (torch.nn.functional.normalize(x.flatten(1)) for x in (learned, truth))
    return (learned - truth).square().sum(-1).sqrt()
