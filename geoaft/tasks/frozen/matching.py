"""Frozen features scored against frozen keys: what prototypes, retrieval and hierarchy share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from geoaft.data.kinds import Dataset, Rows, SplitName
from geoaft.errors import InputError
from geoaft.methods.fixed_score import BaseScore, FixedScore, ScoreName
from geoaft.methods.method import Method, Size
from geoaft.methods.scorer import Scorer
from geoaft.metrics.jackknife import TARGET
from geoaft.tasks.dataset_task import DatasetTask
from geoaft.tasks.describe import describe_scorer
from geoaft.tasks.encoder import Pixels
from geoaft.tasks.features import Features
from geoaft.tasks.frozen.base_scores import fit_temperature, fit_to_training
from geoaft.tasks.packing import Pooling
from geoaft.tasks.split_data import D
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import FROZEN_BYTES, Problem

_PAIRS_AT_ONCE = 2**17
"""For each fit, in calibration and in scoring."""


class Matches(NamedTuple):
    queries: Tensor  # (1, fits, queries, d)
    keys: Tensor  # (1, fits, keys, d)
    truth: Tensor  # (fits, queries, …)

    def sample(self) -> tuple[Tensor, Tensor]:
        """Evenly spaced queries, and the keys."""
        stride = 1 + self.queries.shape[2] * self.keys.shape[2] // _PAIRS_AT_ONCE
        return self.queries[:, :, ::stride], self.keys

    def of_fit(self, fit: int) -> Matches:
        one = slice(fit, fit + 1)
        return Matches(self.queries[:, one], self.keys[:, one], self.truth[one])

    def parts(self, fewest: int) -> Iterator[Matches]:
        count = max(fewest, _PAIRS_AT_ONCE // self.keys.shape[2])
        for queries, truth in zip(
            self.queries.split(count, 2), self.truth.split(count, 1), strict=True
        ):
            yield Matches(queries, self.keys, truth)


class FrozenFeatures(DatasetTask[D]):
    offers: ClassVar = {"the score of frozen features"}

    image_size: Pixels = 224
    pooling: Pooling = "mean"
    latent_dim: Size | None = None
    """How many principal components of the features to keep. By default, all."""
    batch_size: Size = 128
    temperature: bool = True
    """Whether every method, `base` too, learns a temperature."""
    base_score: ScoreName | Literal["best"] | None = None
    """The fixed score that every method starts from. By default, q·k/√d."""

    @property
    def fixed_scores(self) -> tuple[ScoreName, ...]:
        anywhere: tuple[ScoreName, ...] = ("cosine", "dot", "euclidean")
        return (*anywhere, "key_prior") if self.shares_keys else anywhere

    @property
    def shares_keys(self) -> bool:
        """Whether every split has the same keys."""
        return True

    def start_of(self, method: Method) -> ScoreName | Literal["best"] | None:
        return method.score if isinstance(method, FixedScore) else self.base_score

    def blank_score(self, name: ScoreName) -> BaseScore:
        return BaseScore(name, self.features.components, self.key_count if self.shares_keys else 1)

    def check_method(self, method: Method) -> None:
        name, known = self.start_of(method), self.fixed_scores
        if name and name not in (*known, *["best"] * bool(known)):
            choice = f"choose from {', '.join(known)}" if known else "it takes none"
            key = "score" if isinstance(method, FixedScore) else "base_score"
            raise InputError(f"this task has no fixed score {name!r}; {choice}", key)

    @cached_property
    def features(self) -> Features:
        return Features(self.encoder, self.pooling, self.latent_dim)

    @property
    @abstractmethod
    def key_count(self) -> int: ...

    def check_data(self) -> None:
        self.features.check()

    def values_per_step(self) -> int:
        return self.key_count * max(self.batch_size, self.features.components)

    def test_split(self, problem: Matching) -> Matches:
        return problem.matches("test")

    def blank_model(self, method: Method) -> Scorer:
        score = self.blank_score("dot") if self.start_of(method) else None
        return self.scorer(method, torch.Generator(), score)

    def scorer(self, method: Method, generator: torch.Generator, score: BaseScore | None) -> Scorer:
        temperature = self.temperature and not isinstance(method, FixedScore)
        return Scorer(method, self.features.components, temperature, generator, base_score=score)

    def latent(self, field: str, rows: Rows) -> Tensor:
        return self.features.latent(field, rows, self.precision).values


class Matching(Problem):
    def __init__(self, task: FrozenFeatures[Dataset], streams: Sequence[Stream]) -> None:
        self.task, self.streams, held = task, streams, task.features.fitted_rows.items()
        self.frozen_bytes = sum(task.features.latent(*each, task.precision).nbytes for each in held)
        self.train, self.validation = self.matches("train"), self.matches("validation")
        self.examples_per_step = min(task.batch_size, self.train.truth.shape[1])
        self._starts: dict[tuple[Stream, str], BaseScore] = {}

    @abstractmethod
    def keys_and_truth(self, split: SplitName) -> tuple[Tensor, NDArray[Any]]:
        """(1, fits, keys, d) and (queries, …)."""

    @abstractmethod
    def metrics(self, scores: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Each as (fits, queries), from scores (fits, queries, keys)."""

    def shares(self, split: Matches) -> Tensor:
        """(fits, queries, keys): each query's share for every key. Fixed scores need it."""
        raise NotImplementedError

    def matches(self, split: SplitName) -> Matches:
        task, (keys, truth) = self.task, self.keys_and_truth(split)
        shared = task.latent(task.features.queries, task.division[split]), torch.from_numpy(truth)
        queries, truths = (x.to(task.device).expand(len(self.streams), *x.shape) for x in shared)
        return Matches(queries[None], keys, truths)

    def model(self, method: Method, fit: int) -> Scorer:
        q, k = (x[:, fit : fit + 1] for x in self.train.sample())
        score = deepcopy(self._start(name, fit)) if (name := self.task.start_of(method)) else None
        scorer = self.task.scorer(method, self.streams[fit].generator("start"), score).to(q.device)
        scorer.calibrate(q, k)
        return scorer

    def _start(self, name: ScoreName | Literal["best"], fit: int) -> BaseScore:
        """Fitted once for each seed. Its temperature, and the best, are chosen on validation."""
        if (key := (self.streams[fit], name)) in self._starts:
            return self._starts[key]
        train, validation = self.train.of_fit(fit), self.validation.of_fit(fit)
        if name == "best":
            scores = [self._start(each, fit) for each in self.task.fixed_scores]
            score = max(scores, key=lambda each: self._quality(each, validation))
        else:
            score = self.task.blank_score(name).to(self.task.device)
            fit_to_training(score, name, train.queries[0, 0], self.shares(train)[0])
            fit_temperature(score, validation.queries, validation.keys, self.shares(validation)[0])
        return self._starts.setdefault(key, score)

    def _quality(self, score: BaseScore, split: Matches) -> float:
        scorer = self.task.scorer(FixedScore(), torch.Generator(), score)
        return float(self.evaluate(scorer, split)[self.task.main_metric].mean())

    def settle(self, model: Scorer) -> None:
        model.settle(*self.train.sample())

    def evaluate(self, model: Scorer, split: Matches) -> dict[str, Tensor]:
        parts = []
        for part in split.parts(4 * self.task.batch_size):  # a method redoes its keys for each
            scores = model(part.queries, part.keys)[0]
            poison = scores.sum(-1) * 0  # a ranking would hide scores that are not finite
            found = self.metrics(scores, part.truth)
            parts.append({k: v if k == TARGET else v + poison for k, v in found.items()})
        return {name: torch.cat([part[name] for part in parts], 1) for name in parts[0]}

    def describe(self, model: Scorer) -> dict[str, Tensor]:
        size = torch.full((len(self.streams),), self.frozen_bytes)
        return describe_scorer(model, *self.validation.sample()) | {FROZEN_BYTES: size}
